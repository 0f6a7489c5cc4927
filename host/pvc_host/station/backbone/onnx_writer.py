"""Writes the ONNX graphs that take one RGB image, as bytes, and give its features.

A backbone may be cut into two stages. The first also gives the features of the image's patches, so
that objects can be found without the cost of the second.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Callable[[str], NDArray[np.float32]]
"""Gives the tensor of a name in a safetensors file."""


class OnnxWriter:
    def __init__(self, side: int, patch: int | None = None) -> None:
        """With the side of a `patch`, it also takes smaller squares of whole patches."""
        self.side = side
        self._metadata = {"side": str(side), "patch": str(patch or side)}
        self._input = helper.make_tensor_value_info(
            "image", TensorProto.UINT8, [1, *["side" if patch else side] * 2, 3]
        )
        self._stages: list[onnx.ModelProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | NDArray[Any] | np.generic, **more: Any) -> str:
        """Append a node, and return the name of its output. An array becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._stages)}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **more))
        return output

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, np.array(shape, np.int64))

    def pixels(self, mean: Sequence[float], deviation: Sequence[float]) -> str:
        """The input, normalised and channels last."""
        x = self.add("Cast", "image", to=TensorProto.FLOAT)
        x = self.add("Sub", x, 255 * np.array(mean, np.float32))
        return self.add("Div", x, 255 * np.array(deviation, np.float32))

    def cut(self, x: str, patches: Sequence[str]) -> None:
        """End the first stage at `x`. Each of `patches` ends with a row for each patch."""
        self._end_stage(x, *patches)
        self._input = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)

    def finish(self, features: str) -> list[onnx.ModelProto]:
        self._end_stage(self.reshape(features, 1, -1))
        return self._stages

    def _end_stage(self, *outputs: str) -> None:
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "backbone", [self._input], ends, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        self._stages.append(helper.make_model(graph, opset_imports=opsets, ir_version=9))
        helper.set_model_props(self._stages[-1], self._metadata)
        self._nodes, self._constants = [], []

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
