"""Convolutions and dense layers. Their inputs are the activation, the weights and the bias."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import (
    Activation,
    Operator,
    Rescaling,
    require,
    require_image,
    require_sane,
)
from pvc.ir.ops.fixedpoint import Multiplier
from pvc.ir.ops.window import NO_PADDING, Padding, Pair, padded, positions, windows

_PATCH_VALUES = 1 << 20  # patches are gathered in pieces that stay in the cache


def constant_weights(node: Node) -> str | None:
    """The weights and the bias are constants."""
    computed = [tensor.name for tensor in node.inputs[1:] if tensor.data is None]
    return f"{computed[0]!r} is computed" if computed else None


def symmetric_weights(node: Node) -> str | None:
    """The weights are int8 with zero point 0, and have one scale or one per output channel."""
    assert isinstance(node.op, Weighted)
    weights = node.inputs[1]
    if weights.dtype != np.int8 or not weights.quantization:
        return f"they are {weights.dtype}"
    count = len(weights.quantization.scales)
    if count > 1 and weights.quantization.axis != node.op.channel_axis:
        return f"they have {count} scales along axis {weights.quantization.axis}"
    return "a zero point is not 0" if any(weights.quantization.zero_points) else None


def integer_bias(node: Node) -> str | None:
    """The bias is int32."""
    return None if node.inputs[2].dtype == np.int32 else f"it is {node.inputs[2].dtype}"


@dataclass(frozen=True, kw_only=True)
class Weighted(Operator):
    activation: Activation = Activation.NONE

    arity = 3
    constraints = (constant_weights,)
    integer_constraints = (symmetric_weights, integer_bias)
    weight_rank: ClassVar[int] = 4
    channel_axis: ClassVar[int] = 0  # of the weights: the axis that counts output channels

    def output_shape(self, *inputs: Tensor) -> Shape:
        source, weights, bias = inputs
        channels = self.channels(weights)
        require(
            bias.shape == (channels,),
            f"a bias of shape {list(bias.shape)} does not fit {channels} output channels",
        )
        return (*self._leading_shape(source, weights), channels)

    def channels(self, weights: Tensor) -> int:
        require(
            len(weights.shape) == self.weight_rank,
            f"its weights must have {self.weight_rank} axes, not {list(weights.shape)}",
        )
        return weights.shape[self.channel_axis]

    @abstractmethod
    def _leading_shape(self, source: Tensor, weights: Tensor) -> Shape: ...

    @abstractmethod
    def accumulate(self, values: Array, weights: Array) -> Array:
        """The sums of products, without the bias, in the type of `values`."""

    def filters(self, weights: Array) -> Array:
        """The weights as a matrix with one row for each output channel."""
        return np.moveaxis(weights, self.channel_axis, 0).reshape(
            weights.shape[self.channel_axis], -1
        )

    def from_filters(self, filters: Array, shape: Shape) -> Array:
        others = (size for axis, size in enumerate(shape) if axis != self.channel_axis)
        return np.moveaxis(filters.reshape(-1, *others), 0, self.channel_axis)

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        """The weights that give each output channel's sums times a factor."""
        return np.asarray(
            weights * factors.reshape(-1, *(1,) * (weights.ndim - 1 - self.channel_axis))
        )

    def scale_inputs(self, weights: Array, factors: Array) -> Array:
        """The weights that act as if each input channel were multiplied by a factor."""
        groups = factors.reshape(-1, 1, weights.shape[-1])
        return np.asarray(weights.reshape(len(groups), -1, weights.shape[-1]) * groups).reshape(
            weights.shape
        )

    def run_float(self, node: Node, *values: Array) -> Array:
        sums = self.accumulate(values[0], values[1][0])
        return self.activation.apply(_add_bias(sums, values[2][0]))

    def run_integer(self, node: Node, *values: Array) -> Array:
        weights = values[1][0]
        # BLAS is exact on whole numbers while every sum fits the mantissa.
        largest = 255 * np.abs(self.filters(weights), dtype=np.int32).sum(axis=1).max()
        real = np.float32 if largest < 1 << 24 else np.float64
        source = np.subtract(values[0], node.inputs[0].zero_point, dtype=real)
        sums = self.accumulate(source, weights.astype(real)).astype(np.int32)
        return self.parameters(node).apply(_add_bias(sums, values[2][0]))

    def parameters(self, node: Node) -> Rescaling:
        """How `bias + sum(weight * (input - zero point))` is scaled, for each output channel."""
        assert node.inputs[1].quantization
        products = np.multiply(node.inputs[0].scale, node.inputs[1].quantization.scales)
        real = products / node.output.scale
        multiplier = Multiplier.of(np.broadcast_to(real, node.output.shape[-1:]))
        return Rescaling.to(node.output, multiplier, self.activation)

    def macs(self, node: Node) -> int:
        return node.output.size * node.inputs[1].size // node.output.shape[-1]


def _add_bias(sums: Array, bias: Array) -> Array:
    """In place, and a whole row at a time: NumPy is slow along a short last axis."""
    rows = sums.reshape(-1, sums.shape[-2] * len(bias))
    rows += np.tile(bias, sums.shape[-2])
    return rows.reshape(sums.shape)


def _pieces(shape: Shape) -> Iterator[tuple[int | slice, ...]]:
    """Runs of images, of an image's rows or of a row's pixels, whose patches are few enough."""
    axis = next((n for n in (0, 1) if math.prod(shape[n + 1 :]) <= _PATCH_VALUES), 2)
    step = max(1, _PATCH_VALUES // math.prod(shape[axis + 1 :]))
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], step):
            yield (*outer, slice(first, first + step))


def _require_channels(fits: bool, source: Tensor, weights: Tensor) -> None:
    require(
        fits,
        f"weights of shape {list(weights.shape)} do not fit an input of {list(source.shape)}",
    )


@dataclass(frozen=True, kw_only=True)
class Convolution(Weighted):
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = NO_PADDING

    def _leading_shape(self, source: Tensor, weights: Tensor) -> Shape:
        require_image(source)
        _require_channels(self._fits(source.shape[3], weights.shape), source, weights)
        size = positions(source.shape, weights.shape[1:3], self.stride, self.dilation, self.padding)
        return (source.shape[0], *size)

    @abstractmethod
    def _fits(self, channels: int, weights: Shape) -> bool: ...

    def windows(self, values: Array, weights: Shape) -> Array:
        """What each output pixel reads: (images, rows, columns, height, width, channels)."""
        images = padded(values.reshape(-1, *values.shape[-3:]), self.padding)
        return windows(images, weights[1:3], self.stride, self.dilation)


@dataclass(frozen=True, kw_only=True)
class Conv2D(Convolution):
    """Convolution, plain or grouped, with any kernel size, stride, dilation and padding.

    The weights are (outputs, height, width, inputs of a group).
    """

    def _fits(self, channels: int, weights: Shape) -> bool:
        groups, rest = divmod(channels, max(weights[3], 1))
        return weights[3] > 0 and rest == 0 and weights[0] % groups == 0

    def accumulate(self, values: Array, weights: Array) -> Array:
        view = self.windows(values, weights.shape)
        inputs = weights.shape[3]
        groups = values.shape[-1] // inputs
        filters = weights.reshape(groups, len(weights) // groups, -1)
        sums = np.empty((*view.shape[:3], groups, filters.shape[1]), values.dtype)
        for piece in _pieces(view.shape):
            for group in range(groups):
                patches = view[piece][..., group * inputs : (group + 1) * inputs]
                target = sums[piece].reshape(-1, *sums.shape[3:])[:, group]
                np.matmul(patches.reshape(len(target), -1), filters[group].T, out=target)
        return sums.reshape(*values.shape[:-3], *view.shape[1:3], -1)


@dataclass(frozen=True, kw_only=True)
class DepthwiseConv2D(Convolution):
    """Depthwise convolution, with any depth multiplier, kernel size, stride, dilation and padding.

    The weights are (1, height, width, outputs); output c reads input c // multiplier.
    """

    channel_axis = 3

    def _fits(self, channels: int, weights: Shape) -> bool:
        return weights[0] == 1 and weights[3] % channels == 0

    def scale_inputs(self, weights: Array, factors: Array) -> Array:
        return np.asarray(weights * factors.repeat(weights.shape[3] // len(factors)))

    def accumulate(self, values: Array, weights: Array) -> Array:
        multiplier = weights.shape[3] // values.shape[-1]
        view = self.windows(
            values.repeat(multiplier, -1) if multiplier > 1 else values, weights.shape
        )
        # With the weights repeated along a row, einsum's inner loop is a whole row long.
        repeated = np.repeat(weights[0][:, :, None], view.shape[2], axis=2)
        sums: Array = np.einsum("nyxijc,ijxc->nyxc", view, repeated, order="C")
        return sums.reshape(*values.shape[:-3], *sums.shape[1:])


@dataclass(frozen=True, kw_only=True)
class TransposeConv(Weighted):
    """Transposed convolution, with any kernel size and stride.

    The weights are (outputs, height, width, inputs). Input row y adds to output rows
    `y * stride - top + i`. The padding is cut off the full result; at the bottom and the right
    it may be negative, which adds rows that hold only the bias.
    """

    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING

    def _leading_shape(self, source: Tensor, weights: Tensor) -> Shape:
        require_image(source)
        _require_channels(source.shape[3] == weights.shape[3], source, weights)
        require(min(self.stride) > 0, f"the stride {list(self.stride)} must be positive")
        require(min(self.padding[::2]) >= 0, "the padding at the top or the left is negative")
        height, width = self._full_size(source.shape, weights.shape)
        require_sane((source.shape[0], height, width, weights.shape[0]))
        return source.shape[0], height - sum(self.padding[:2]), width - sum(self.padding[2:])

    def _full_size(self, source: Shape, weights: Shape) -> Pair:
        return (
            (source[-3] - 1) * self.stride[0] + weights[1],
            (source[-2] - 1) * self.stride[1] + weights[2],
        )

    def accumulate(self, values: Array, weights: Array) -> Array:
        top, bottom, left, right = self.padding
        height, width = self._full_size(values.shape, weights.shape)
        size = (height + max(0, -bottom), width + max(0, -right))
        sums = np.zeros((*values.shape[:-3], *size, len(weights)), values.dtype)
        pixels = values.reshape(-1, values.shape[-1])
        for i, j in np.ndindex(weights.shape[1:3]):
            target = sums[..., i :: self.stride[0], j :: self.stride[1], :]
            part = (pixels @ weights[:, i, j].T).reshape(*values.shape[:-1], -1)
            target[..., : values.shape[-3], : values.shape[-2], :] += part
        return np.ascontiguousarray(sums[..., top : height - bottom, left : width - right, :])

    def macs(self, node: Node) -> int:
        return node.inputs[0].size * node.inputs[1].size // node.inputs[0].shape[-1]


@dataclass(frozen=True, kw_only=True)
class FullyConnected(Weighted):
    """A dense layer over the last axis. The weights are (outputs, inputs)."""

    weight_rank = 2

    def _leading_shape(self, source: Tensor, weights: Tensor) -> Shape:
        _require_channels(source.shape[-1:] == weights.shape[1:], source, weights)
        return source.shape[:-1]

    def accumulate(self, values: Array, weights: Array) -> Array:
        sums = values.reshape(-1, values.shape[-1]) @ weights.T
        return sums.reshape(*values.shape[:-1], -1)
