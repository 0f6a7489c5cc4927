"""A model as read from a file: its graph, and all else that the file tells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pvc.ir.graph import Array, Graph, Shape

Format = Literal["tflite", "onnx", "keras", "h5", "savedmodel"]
Axes = tuple[int, ...]
InputSize = tuple[int, int]  # height, width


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
