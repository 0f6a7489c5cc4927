"""What `pvc eval` found, as its JSON document. Scripts rely on these keys."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pvc.evaluate.drive import Drive
from pvc.evaluate.figures import Figures
from pvc.evaluate.folder import Evaluation
from pvc.tasks.classify.metric import Scores

if TYPE_CHECKING:
    from pvc.quantize.comparison import Comparison

Document = dict[str, Any]
MOST_CLASSES_IN_MATRIX = 256
_LAYERS = 5


def _of_scores(scores: Scores, float_scores: Scores | None, agreement: float | None) -> Document:
    classes = scores.classes
    return {
        "images": scores.count,
        "accuracy": scores.accuracy,
        "float_accuracy": float_scores and float_scores.accuracy,
        "agreement": agreement,
        "classes": [asdict(one) for one in classes],
        "confusion": scores.confusion if len(classes) <= MOST_CLASSES_IN_MATRIX else None,
    }


def _layers(comparison: "Comparison | None") -> list[Document]:
    layers = comparison.worst_layers(_LAYERS) if comparison else []
    return [{"name": layer.name, "kind": layer.kind, "loss": layer.loss} for layer in layers]


def of_outputs(comparison: "Comparison") -> Document:
    """For a model that gives no label for an image, and so has no accuracy."""
    return {
        "samples": comparison.samples,
        "accuracy": None,
        "float_accuracy": None,
        "agreement": comparison.agreement,
        "outputs": [
            {"name": o.name, "error": o.rms, "spread": o.spread} for o in comparison.outputs
        ],
        "worst_layers": _layers(comparison),
    }


def of_figures(figures: Figures, in_float: Figures | None) -> Document:
    """For any task with a metric. `figures` names the keys that hold its scores."""
    return {
        "images": figures.images,
        "figures": list(figures.values),
        **figures.values,
        **{f"float_{name}": in_float and in_float.values[name] for name in figures.values},
        "by_label": figures.by_label,
        "worst": [{"source": c.source, "fault": c.sketch.caption} for c in figures.worst],
        "notes": list(figures.notes),
    }


def of_folder(evaluation: Evaluation, comparison: "Comparison | None") -> Document:
    return _of_scores(evaluation.scores, evaluation.float_scores, evaluation.agreement) | {
        "robot_accuracy": evaluation.robot_accuracy,
        "probability_error": evaluation.probability_error,
        "untrusted": evaluation.untrusted,
        "worst_layers": _layers(comparison),
        "mistakes": [vars(one) | {"image": str(one.image)} for one in evaluation.mistakes],
        "notes": list(evaluation.notes),
    }


def of_drive(drive: Drive, window: int) -> Document:
    def milliseconds(frames: float | None) -> float | None:
        return None if frames is None or not drive.fps else 1000 * frames / drive.fps

    return _of_scores(drive.scores, drive.float_scores, drive.agreement) | {
        "fps": drive.fps,
        "changes": drive.changes,
        "windows": [asdict(w) | {"delay_ms": milliseconds(w.delay_frames)} for w in drive.windows],
        "window": window,
        "recommended_window": drive.recommended,
    }
