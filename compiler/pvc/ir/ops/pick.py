"""An arg-max, together with what is looked up by it, so that no tensor holds indices."""

from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Operator, require


def rows_keep_scale(node: Node) -> str | None:
    """The second input and the output have the same scale and zero point."""
    rows, output = node.inputs[1], node.output
    if rows.quantization == output.quantization:
        return None
    return ", ".join(f"scale {t.scale:.6g} with zero point {t.zero_point}" for t in (rows, output))


@dataclass(frozen=True)
class PickBest(Operator):
    """For each row of the first input: the second input's row at the place of its best value.

    The best value is the first of the largest, or of the smallest.
    """

    smallest: bool = False

    arity = 2
    integer_constraints = (rows_keep_scale,)

    def output_shape(self, *inputs: Tensor) -> Shape:
        scores, rows = (tensor.shape for tensor in inputs)
        require(
            len(scores) == len(rows) == 2 and scores[1] == rows[0],
            f"scores of shape {list(scores)} do not pick from {list(rows)}",
        )
        return scores[0], rows[1]

    def places(self, scores: Array) -> Array:
        return np.asarray(scores.argmin(axis=-1) if self.smallest else scores.argmax(axis=-1))

    def run_float(self, node: Node, *values: Array) -> Array:
        return np.take_along_axis(values[1], self.places(values[0])[..., None], axis=1)
