"""What every operator provides, and the pieces that several families share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array, Node, Quantization, Shape, Tensor
from pvc.ir.ops.fixedpoint import Multiplier, round_away

MAX_RANK = 6
MAX_ELEMENTS = 1 << 28

Constraint = Callable[[Node], str | None]
"""Its docstring states the rule. It returns what breaks the rule, or None."""


class Activation(Enum):
    """A clamp at the end of an operator. Its value is the real range."""

    NONE = (-math.inf, math.inf)
    RELU = (0.0, math.inf)
    RELU6 = (0.0, 6.0)
    RELU1 = (-1.0, 1.0)

    def apply(self, values: Array) -> Array:
        return values if self is Activation.NONE else np.clip(values, *self.value, out=values)

    def bounds(self, output: Tensor) -> tuple[int, int]:
        """The range as integers of `output`."""
        steps = round_away(np.array(self.value, np.float32) / np.float32(output.scale))
        low, high = np.clip(steps + output.zero_point, -128, 127)
        return int(low), int(high)


@dataclass(frozen=True)
class Rescaling:
    """The last step of an operator: from a 32-bit sum to the output's integers."""

    multiplier: Multiplier
    zero_point: int
    low: int
    high: int

    @classmethod
    def to(
        cls, output: Tensor, multiplier: Multiplier, activation: Activation = Activation.NONE
    ) -> "Rescaling":
        return cls(multiplier, output.zero_point, *activation.bounds(output))

    def apply(self, sums: Array) -> Array:
        scaled = self.multiplier.times(sums)
        scaled += self.zero_point
        return np.asarray(np.clip(scaled, self.low, self.high, out=scaled), np.int8)


@dataclass(frozen=True)
class Operator(ABC):
    """An operator's attributes. Its constants are among the node's inputs.

    The arrays that `run_float` and `run_integer` take and give have one more axis than their
    tensors, in front, which counts samples. A constant has one sample.
    """

    arity: ClassVar[int | None] = 1  # None is any number of inputs
    constraints: ClassVar[tuple[Constraint, ...]] = ()
    integer_constraints: ClassVar[tuple[Constraint, ...]] = ()  # for int8 nodes alone

    # The quantisation rule. With neither of these, the output's range is calibrated.
    keeps_scale: ClassVar[bool] = False  # the inputs and the output share one quantisation
    fixed_output: ClassVar[Quantization | None] = None

    @property
    def kind(self) -> str:
        return type(self).__name__

    @abstractmethod
    def output_shape(self, *inputs: Tensor) -> Shape:
        """Raises Refusal where the inputs do not fit together."""

    @abstractmethod
    def run_float(self, node: Node, *values: Array) -> Array: ...

    def run_integer(self, node: Node, *values: Array) -> Array:
        """Exactly TFLite Micro's bytes. This default suits operators that only pick values."""
        return self.run_float(node, *values)

    def macs(self, node: Node) -> int:
        return 0


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Refusal(problem)


def require_sane(shape: Sequence[int]) -> None:
    """Refuse a shape that is empty, or that would exhaust memory."""
    require(len(shape) <= MAX_RANK, f"a tensor has {len(shape)} axes; the limit is {MAX_RANK}")
    require(all(size > 0 for size in shape), f"the shape {list(shape)} holds no values")
    require(
        math.prod(shape) <= MAX_ELEMENTS,
        f"the shape {list(shape)} is over the limit of {MAX_ELEMENTS:,} values in a tensor",
    )


def require_image(tensor: Tensor) -> None:
    require(len(tensor.shape) == 4, f"its input must have four axes, not {list(tensor.shape)}")


def equal_scales(node: Node) -> str | None:
    """The inputs and the output have the same scale and zero point."""
    if all(tensor.quantization == node.output.quantization for tensor in node.inputs):
        return None
    tensors = (*node.inputs, node.output)
    return ", ".join(f"scale {t.scale:.6g} with zero point {t.zero_point}" for t in tensors)


def fixed_output_range(node: Node) -> str | None:
    """The output's zero point is -128."""
    return None if node.output.zero_point == -128 else f"it is {node.output.zero_point}"


def centred(tensor: Tensor, values: Array) -> Array:
    """Integers less their zero point."""
    return values.astype(np.int64) - tensor.zero_point
