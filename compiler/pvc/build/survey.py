"""What is in a model file, and what building it will need."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pvc.build.prepare import specs_of
from pvc.build.request import Request
from pvc.build.semantics import Semantics
from pvc.build.shorten import cut_for_task
from pvc.calibration.pixel_scaling import ASK_FOR_RANGE
from pvc.common.diagnostics import Diagnostics
from pvc.formats.load import load_model, naming
from pvc.ir.graph import Node, Shape
from pvc.project.settings import Settings
from pvc.project.summary import describe_pixels
from pvc.runtime.app import TensorSpec
from pvc.tasks.endings import endings_of


@dataclass(frozen=True)
class LayerSummary:
    name: str
    operator: str
    shape: Shape
    macs: int
    parameters: int

    @classmethod
    def of(cls, node: Node) -> "LayerSummary":
        parameters = sum(tensor.size for tensor in node.inputs if tensor.data is not None)
        return cls(node.name, node.op.kind, node.output.shape, node.op.macs(node), parameters)


@dataclass(frozen=True)
class Survey:
    format: str
    kind: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    task: str
    labels: tuple[str, ...]  # the file's own
    pixels: str | None  # where the file tells them
    macs: int
    parameters: int
    operators: dict[str, int]
    needs: tuple[str, ...]
    notes: tuple[str, ...]
    layers: tuple[LayerSummary, ...]


def survey(model: Path | str, input_size: str | None = None) -> Survey:
    """What `pvc inspect` shows. A model that pvc cannot compile is refused, with every cause."""
    from pvc.quantize import needs_calibration, to_int8

    settings, diagnostics = Settings().with_flags(model=model, input_size=input_size), Diagnostics()
    loaded = load_model(model, settings.input_size)
    graph, request = loaded.graph, Request(settings, Path(model))
    specs = specs_of(graph)
    findings = cut_for_task(request, loaded).findings
    semantics = Semantics(request, loaded, *specs, endings_of(graph), findings, diagnostics)
    needs = []
    if loaded.kind != "int8" and needs_calibration(graph):
        needs.append("--calibration, with real inputs to quantise it")
    elif loaded.kind != "int8":
        with naming(request.model):
            specs = specs_of(to_int8(graph, None).graph)
    app = semantics.app(*specs)
    if diagnostics.warnings and not app.preprocessing:
        needs.append(f"For a camera: {ASK_FOR_RANGE}")
    if app.labels and not loaded.labels:
        needs.append(f"--labels, to name its {len(app.labels)} classes")
    layers = tuple(map(LayerSummary.of, graph.nodes))
    return Survey(
        loaded.format,
        loaded.kind,
        *specs,
        app.task.kind,
        loaded.labels,
        describe_pixels(app.preprocessing) if app.preprocessing else None,
        sum(layer.macs for layer in layers),
        sum(layer.parameters for layer in layers),
        dict(Counter(layer.operator for layer in layers).most_common()),
        tuple(needs),
        (*loaded.notes, *diagnostics.notes),
        layers,
    )
