"""A model as read from a file: its graph, and all else that the file tells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from pvc.ir.graph import Array, Graph, Shape
from pvc.ir.tail import ARG_MAX, Step

Format = Literal["tflite", "onnx", "keras", "h5", "savedmodel"]
Axes = tuple[int, ...]
InputSize = tuple[int, int]  # height, width


class Metadata(NamedTuple):
    """As in `LoadedModel`."""

    preprocessing: Mapping[str, Any] = {}
    labels: tuple[str, ...] = ()
    entries: Mapping[str, Any] = {}


@dataclass(frozen=True)
class LoadedModel:
    graph: Graph
    format: Format
    # "int8" is ready to compile. "quantized" has scales of its own, which the quantiser keeps.
    kind: Literal["int8", "quantized", "float"]
    notes: tuple[str, ...] = ()
    # What the file tells of its pixels, by the keys of pvc.toml, such as `pixel_range`.
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    # By index, where channels were moved last: graph's array = file's array.transpose(axes).
    input_axes: Mapping[int, Axes] = field(default_factory=dict)
    output_axes: Mapping[int, Axes] = field(default_factory=dict)
    tail: tuple[Step, ...] = ()  # the post-processing that was cut off the graph
    metadata: Mapping[str, Any] = field(default_factory=dict)  # Ultralytics's, by its own keys

    def told(self, metadata: Metadata) -> "LoadedModel":
        """With what the file's metadata tells, which wins over what its layers show."""
        labels, shapes = metadata.labels, [output.shape for output in self.graph.outputs]
        is_classifier = not (self.tail or metadata.entries) and [len(s) for s in shapes] == [2]
        if "" in labels or (is_classifier and shapes[0][-1] != len(labels)):
            labels = ()
        preprocessing = {**self.preprocessing, **metadata.preprocessing}
        return replace(self, preprocessing=preprocessing, labels=labels, metadata=metadata.entries)

    def with_tail(self, steps: Iterable[Step]) -> "LoadedModel":
        """The steps' axes are the file's, and become the graph's."""

        def turned(step: Step) -> Step:
            source = step.inputs[0] if step.kind == ARG_MAX else None
            if not (isinstance(source, int) and source in self.output_axes):
                return step
            axis = self.output_axes[source].index(step.options["axis"])
            return replace(step, options={**step.options, "axis": axis})

        return replace(self, tail=tuple(map(turned, steps)))

    def file_input_shape(self, index: int = 0) -> Shape:
        """An input's shape as the model's own framework takes it."""
        shape = self.graph.inputs[index].shape
        return tuple(
            shape[axis] for axis in np.argsort(self.input_axes.get(index, range(len(shape))))
        )

    def to_graph_layout(self, array: Array, index: int = 0) -> Array:
        """A view of inputs, batch first and as the framework takes them, as the graph does."""
        return array.transpose(self.input_axes.get(index, range(array.ndim)))

    def to_file_layout(self, outputs: Sequence[Array]) -> list[Array]:
        """The graph's outputs as the model's own framework gives them."""
        return [
            array.transpose(np.argsort(self.output_axes[index]))
            if index in self.output_axes
            else array
            for index, array in enumerate(outputs)
        ]
