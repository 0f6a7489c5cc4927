"""From a model file to the graph that will run, and all that is known about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pvc.build.request import Request
from pvc.build.semantics import Semantics
from pvc.build.shorten import Shortened, shorten
from pvc.calibration.data import CalibrationData, from_arrays, from_images, holds_images
from pvc.calibration.held_out import held_out_note
from pvc.calibration.pixel_scaling import ASK_FOR_RANGE, Pixels
from pvc.calibration.preprocessing_trial import PreprocessingTrial
from pvc.common.diagnostics import Diagnostics
from pvc.common.units import counted
from pvc.errors import CheckFailed, Refusal
from pvc.formats import LoadedModel
from pvc.formats.load import naming
from pvc.ir.graph import Graph
from pvc.ir.quantization import is_integer
from pvc.platforms.registry import ONNX_FLAGS
from pvc.project.folder import FLOAT_MODEL, INT8_MODEL
from pvc.project.report import Fidelity
from pvc.project.settings import Settings
from pvc.quantize import needs_calibration, rough_int8, to_int8
from pvc.quantize.output_parts import coarse_scores
from pvc.quantize.samples import require_affordable
from pvc.runtime.app import App, TensorSpec
from pvc.tasks.detect import Detect
from pvc.tasks.detect.cutting import with_sigmoids, without_sigmoids
from pvc.tasks.endings import endings_of
from pvc.tasks.regress import Regress
from pvc.tasks.task import Task
from pvc.vision import Preprocessing

_FEW_SAMPLES = 20
_FORMATS = "a folder of 100 or so images like those that the robot will see, or a .npy of inputs"


@dataclass(frozen=True)
class Prepared:
    graph: Graph  # int8, unless a float model stays so for the ONNX runtime
    app: App
    source_format: str
    float_graph: Graph | None = None  # what pvc quantised
    fidelity: Fidelity | None = None


Screen = Callable[[Graph, Callable[[], Prepared | None]], None]
"""May refuse a float graph before it is calibrated. It can ask for an estimate of the int8 one."""


def specs_of(graph: Graph) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    return tuple(map(TensorSpec.of, graph.inputs)), tuple(map(TensorSpec.of, graph.outputs))


def _ask_for_range(model: Path, draft: Preprocessing, trial: PreprocessingTrial | None) -> Refusal:
    if not trial:
        advice = " With one subfolder of images a class, pvc says which choice scores best."
        return Refusal(f"{model}: {ASK_FOR_RANGE}.{advice}")
    ranking = "".join(f"\n  {score}" for score in trial.ranking(draft))
    return Refusal(f"{model}: {ASK_FOR_RANGE}. On {len(trial)} of your images it gets:{ranking}")


def _calibration(
    settings: Settings,
    path: Path,
    loaded: LoadedModel,
    pixels: Pixels,
    trial: PreprocessingTrial | None,
) -> CalibrationData | None:
    source = settings.calibration
    if source is None:
        if not needs_calibration(loaded.graph):
            return None
        raise Refusal(
            f"{path}: this model computes in float, and quantising it needs real inputs. Give "
            f"--calibration with {_FORMATS}; or keep it in float with {ONNX_FLAGS}."
        )
    if not holds_images(source):
        return from_arrays(source, loaded)
    if pixels.draft is None:
        raise Refusal(f"{source}: this model takes no image, so calibrate it with a .npy of inputs")
    if not pixels.has_range:
        raise _ask_for_range(path, pixels.draft, trial)
    return from_images(source, pixels.draft, loaded.graph.inputs[0].shape)


def _quantized(
    path: Path, graph: Graph, task: Task, data: CalibrationData | None, diagnostics: Diagnostics
) -> tuple[Graph, Graph, Fidelity | None]:
    """The int8 graph, the float one with the same tensors, and how far apart they are."""
    if data is None:
        with naming(path):
            result = to_int8(graph, None)
    else:
        result = to_int8(graph, data.samples, input_range=data.input_range, count=data.count)
        if data.count < _FEW_SAMPLES:
            diagnostics.warnings.append(
                f"{counted(data.count, 'calibration sample')} may miss the model's real ranges; "
                "100 or so are safer."
            )
    diagnostics.notes += result.notes
    comparison = result.comparison
    if comparison is None:
        return result.graph, result.float_graph, None
    if isinstance(task, Regress):  # which of its values is largest means nothing
        comparison = replace(comparison, agreement=None)
    if collapse := comparison.collapse(by_channel=not task.ranks_channels):
        raise CheckFailed(
            f"{path}: the int8 model has collapsed, and was not built. {collapse} "
            f"To keep the model in float instead, use {ONNX_FLAGS}."
        )
    worst = comparison.worst_layers(1)
    return (
        result.graph,
        result.float_graph,
        Fidelity(
            samples=comparison.samples,
            agreement=comparison.agreement,
            output_error=max(output.rms for output in comparison.outputs),
            worst_layer=worst[0].name if worst else None,
        ),
    )


def _try_on_images(
    model: Path,
    trial: PreprocessingTrial,
    used: Preprocessing | None,
    pixels: Pixels,
    diagnostics: Diagnostics,
) -> None:
    if used is None:
        assert pixels.draft
        diagnostics.warnings.append(f"Your images get {trial.ranking(pixels.draft)[0]}.")
        return
    score = trial.score(used)
    how = "" if trial.has_labels else ", if each folder is the class that suits it best"
    diagnostics.notes.append(
        held_out_note(model)
        or f"On {len(trial)} labelled images the model gets {score}{how}. That checks the "
        "preprocessing; for its accuracy, give `pvc eval` images that it was not trained on."
    )
    if doubt := trial.check(score, pixels.stated):
        diagnostics.warnings.append(doubt)


def _estimated(loaded: LoadedModel, semantics: Semantics) -> Prepared | None:
    """With made-up scales. None where only the real preparation can say what is wrong."""
    try:
        graph = rough_int8(loaded.graph)
        return Prepared(graph, semantics.app(*specs_of(graph), Diagnostics()), loaded.format)
    except Refusal:
        return None


def prepare(
    request: Request,
    diagnostics: Diagnostics,
    shortened: Shortened | None = None,
    screen: Screen | None = None,
) -> Prepared:
    """`shortened` spares reading the model again."""
    settings, path, shortened = request.settings, request.model, shortened or shorten(request)
    loaded = shortened.loaded
    graph, source = loaded.graph, settings.calibration
    stays_float = settings.runtime == "onnx" and source is None
    if not stays_float:  # the trial and the self-test run the graph in NumPy too
        with naming(path):
            require_affordable(graph)
    if coarse := coarse_scores(graph):
        raise CheckFailed(
            f"{path}: this file's own quantisation has collapsed, and it was not built. {coarse}, "
            "as they are joined to far larger values. End the model before the join with "
            "--stop-at, or export scores and boxes as separate outputs."
        )
    diagnostics.notes += loaded.notes
    endings, findings = endings_of(graph), shortened.findings
    semantics = Semantics(request, loaded, *specs_of(graph), endings, findings, diagnostics)
    pixels, trial = semantics.pixels, None
    if source and holds_images(source) and pixels.draft:
        named = semantics.labels if settings.labels or loaded.labels else ()
        trial = PreprocessingTrial(graph, semantics.task, named, source)

    float_graph = fidelity = None
    if loaded.kind != "int8" and not stays_float:
        if screen:
            screen(graph, partial(_estimated, loaded, semantics))
        data = _calibration(settings, path, loaded, pixels, trial)
        if data and data.is_blank:
            raise Refusal(f"{source}: every value in it is the same; calibrate with {_FORMATS}")
        task = semantics.task
        judged = with_sigmoids(graph, task.levels) if isinstance(task, Detect) else graph
        graph, float_graph, fidelity = _quantized(path, judged, task, data, diagnostics)
        if isinstance(task, Detect):
            graph, float_graph = without_sigmoids(graph), without_sigmoids(float_graph)
    elif source and not trial:
        diagnostics.notes.append("The model is int8 already, so the calibration data is not used.")

    app = semantics.app(*specs_of(graph))
    if trial:
        _try_on_images(path, trial, app.preprocessing, pixels, diagnostics)
    return Prepared(graph, app, loaded.format, float_graph, fidelity)


def model_files(prepared: Prepared) -> dict[str, bytes]:
    from pvc.formats.tflite import write_tflite

    graphs = {FLOAT_MODEL: prepared.float_graph}
    if is_integer(prepared.graph.inputs[0]):
        graphs[INT8_MODEL] = prepared.graph
    return {name: write_tflite(graph) for name, graph in graphs.items() if graph}
