"""Writes ONNX nodes over a graph's tensors, and keeps track of their layout and their scales."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pvc.ir.graph import Array, Graph, Quantization, Tensor
from pvc.ir.quantization import is_integer, quantize

TO_PLANAR, FROM_PLANAR = (0, 3, 1, 2), (0, 2, 3, 1)
Operand = str | Array | None


class Writer:
    """ONNX convolves NCHW, called planar here. A tensor stays so until a reader needs NHWC."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.stem = ""
        self._taken: set[str] = set()
        self._suffix = 0
        self._forms: dict[Tensor, dict[bool, str]] = {}
        self._scales: dict[tuple[Quantization, str, bool], tuple[str, str]] = {}
        self.input_names = [self.new_name(tensor.name or "input") for tensor in graph.inputs]
        self.output_names = [self.new_name(tensor.name or "output") for tensor in graph.outputs]

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._suffix += 1
            name = f"{wanted}_{self._suffix}"
        self._taken.add(name)
        return name

    def constant(self, data: Array) -> str:
        name = self.new_name(f"{self.stem}/constant")
        self.initializers.append(numpy_helper.from_array(data, name))
        return name

    def node(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        names = [self.constant(x) if isinstance(x, np.ndarray) else x or "" for x in operands]
        name = self.new_name(f"{self.stem}/{kind}")
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def is_planar(self, tensor: Tensor) -> bool:
        return next(iter(self._forms.get(tensor, [False])))

    def put(self, tensor: Tensor, name: str, planar: bool, like: Tensor | None = None) -> None:
        """`name` holds the tensor before it is rounded. With `like`, it has that one's steps."""
        self._forms.setdefault(tensor, {})[planar] = self.rounded(name, tensor, like)

    def rounded(self, name: str, tensor: Tensor, like: Tensor | None = None) -> str:
        if tensor.quantization is None:
            return name
        steps = self.node("QuantizeLinear", name, *self._parameters(like or tensor))
        return self.node("DequantizeLinear", steps, *self._parameters(tensor))

    def get(self, tensor: Tensor, planar: bool = False) -> str:
        """The name of the tensor's real values. As planar, it has four axes."""
        if tensor.data is not None:
            return self._stored(tensor, TO_PLANAR if planar else None, unsigned=True)
        forms = self._forms[tensor]
        if planar not in forms:
            name, shape = forms[not planar], (1,) * (4 - len(tensor.shape)) + tensor.shape
            if len(tensor.shape) < 4:
                name = self.reshaped(name, shape, tensor)
            if shape[3] == 1 or shape[1:3] == (1, 1):
                target = [shape[axis] for axis in TO_PLANAR] if planar else shape
                forms[planar] = self.reshaped(name, tuple(target), tensor)
            else:
                order = TO_PLANAR if planar else FROM_PLANAR
                self.put(tensor, self.node("Transpose", name, perm=order), planar)
        return forms[planar]

    def reshaped(self, name: str, shape: tuple[int, ...], tensor: Tensor) -> str:
        return self.rounded(self.node("Reshape", name, np.array(shape, np.int64)), tensor)

    def weights(self, tensor: Tensor, order: tuple[int, ...] | None = None) -> str:
        """A layer's constant, with its axes in `order`. It stays in integers if it has scales."""
        return self._stored(tensor, order, unsigned=False)

    def _stored(self, tensor: Tensor, order: tuple[int, ...] | None, unsigned: bool) -> str:
        data, quantization = tensor.data, tensor.quantization
        assert data is not None
        if quantization and not is_integer(tensor):
            data = quantize(data, quantization)
        axis = quantization.axis if quantization else 0
        if order:
            added = len(order) - data.ndim
            data = data.reshape((1,) * added + data.shape).transpose(order)
            axis = order.index(axis + added) if axis + added < len(order) else 0
        if quantization is None:
            return self.constant(data)
        steps = _unsigned(data) if unsigned else data
        return self.node("DequantizeLinear", steps, *self._parameters(tensor, unsigned), axis=axis)

    def _parameters(self, tensor: Tensor, unsigned: bool = True) -> tuple[str, str]:
        assert tensor.quantization
        key = quantization, dtype, _ = tensor.quantization, tensor.dtype.name, unsigned
        # ONNX Runtime's exact int8 product fails to load weights that share a zero point.
        if key not in self._scales or not unsigned:
            shape = (-1,) if len(quantization.scales) > 1 else ()
            points = np.array(quantization.zero_points, dtype if is_integer(tensor) else np.int8)
            points = _unsigned(points) if unsigned else points
            scales = np.array(quantization.scales, np.float32)
            self._scales[key] = (
                self.constant(scales.reshape(shape)),
                self.constant(points.reshape(shape)),
            )
        return self._scales[key]


def _unsigned(steps: Array) -> Array:
    """Activations are uint8, as on x86 ONNX Runtime falls back to float where int8 ones branch."""
    return np.asarray(steps.astype(np.int16) - np.iinfo(steps.dtype).min, np.uint8)
