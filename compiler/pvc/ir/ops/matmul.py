"""The product of two matrices that may both be computed, as in attention."""

from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Operator, Rescaling, require
from pvc.ir.ops.fixedpoint import INT32_MAX, Multiplier

_LONGEST_ROW = INT32_MAX // 255**2


def sums_fit(node: Node) -> str | None:
    """A row has at most 33,025 values, so that its sum fits 32 bits."""
    depth = node.inputs[0].shape[-1]
    return None if depth <= _LONGEST_ROW else f"it has {depth:,}"


@dataclass(frozen=True)
class MatMul(Operator):
    """Each row of one matrix times each row of another, for a batch of such pairs.

    The inputs are (batch, rows, depth) and (batch, columns, depth).
    """

    arity = 2
    integer_constraints = (sums_fit,)

    def output_shape(self, *inputs: Tensor) -> Shape:
        a, b = (tensor.shape for tensor in inputs)
        require(
            len(a) == len(b) == 3 and a[::2] == b[::2],
            f"the shapes {list(a)} and {list(b)} do not multiply",
        )
        return a[0], a[1], b[1]

    def run_float(self, node: Node, *values: Array) -> Array:
        return np.asarray(values[0] @ values[1].swapaxes(-1, -2))

    def parameters(self, node: Node) -> Rescaling:
        """How the sum of the inputs' products, each less its zero point, is scaled."""
        real = node.inputs[0].scale * node.inputs[1].scale / node.output.scale
        return Rescaling.to(node.output, Multiplier.of(real))

    def run_integer(self, node: Node, *values: Array) -> Array:
        pairs = zip(values, node.inputs, strict=True)
        centred = (np.subtract(v, tensor.zero_point, dtype=np.float64) for v, tensor in pairs)
        return self.parameters(node).apply(self.run_float(node, *centred).astype(np.int32))

    def macs(self, node: Node) -> int:
        return node.output.size * node.inputs[0].shape[-1]
