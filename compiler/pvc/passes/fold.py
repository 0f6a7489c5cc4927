"""Rules that fold scalings, offsets and clamps of a float graph into its weighted layers.

A tensor with a scale of its own was rounded in the source model, and is never folded away.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvc.ir import Array, Node, Tensor, ops
from pvc.ir.ops import Activation
from pvc.ir.quantization import quantization_of
from pvc.passes.rewrite import RewriteSite, Rule


class Affine(NamedTuple):
    """`source * factors + offsets`, with one number of each for every channel."""

    source: Tensor
    factors: Array
    offsets: Array


def as_affine(node: Node | None) -> Affine | None:
    """Whatever activation the node has comes after."""
    if node is None or not isinstance(node.op, ops.Arithmetic) or not node.output.shape:
        return None
    source, constant = sorted(node.inputs, key=lambda tensor: tensor.data is not None)
    if constant.data is None or source.shape != node.output.shape:
        return None
    if constant.size != 1 and constant.size != constant.shape[-1]:
        return None
    values = np.broadcast_to(constant.data.ravel(), source.shape[-1:])
    ones = np.ones_like(values)
    if isinstance(node.op, ops.Mul):
        return Affine(source, values, 0 * ones)
    if isinstance(node.op, ops.Add):
        return Affine(source, ones, values)
    return (
        Affine(source, ones, -values) if source is node.inputs[0] else Affine(source, -ones, values)
    )


def _absorbable(site: RewriteSite, tensor: Tensor) -> Node | None:
    """A tensor's node, if the tensor may vanish and the node does not end in a clamp."""
    node = site.producer(tensor)
    if not node or tensor.quantization or not site.is_private(tensor):
        return None
    return node if getattr(node.op, "activation", Activation.NONE) is Activation.NONE else None


def _scaled(op: ops.Weighted, weights: Tensor, factors: Array) -> Tensor:
    """Each output channel times a factor. Quantised weights keep their integers."""
    assert weights.data is not None
    own, kept = weights.quantization, None
    if (factors == 1).all():
        return weights
    if own and not any(own.zero_points) and (len(own.scales) == 1 or own.axis == op.channel_axis):
        kept = quantization_of(np.array(own.scales) * np.abs(factors), 0, op.channel_axis)
    return replace(weights, data=op.scale_outputs(weights.data, factors), quantization=kept)


def _affine_after_layer(site: RewriteSite) -> Tensor | None:
    """(w x + b) f + o = (f w) x + (f b + o)"""
    affine = as_affine(site.node)
    layer = affine and _absorbable(site, affine.source)
    if not (affine and layer and isinstance(layer.op, ops.Weighted)):
        return None
    assert isinstance(site.op, ops.Arithmetic)
    source, weights, bias = layer.inputs
    return site.emit(
        replace(layer.op, activation=site.op.activation),
        source,
        _scaled(layer.op, weights, affine.factors),
        site.constant(bias.data * affine.factors + affine.offsets, bias),
    )


def _affine_before_layer(site: RewriteSite) -> Tensor | None:
    """w (f x + o) + b = (f w) x + (w o + b), unless padding would miss the offset."""
    op = site.op
    if not isinstance(op, ops.Weighted) or site.inputs[1].quantization:
        return None
    source, weights, bias = site.inputs
    before = _absorbable(site, source)
    if before and isinstance(before.op, ops.Reshape):
        before = _absorbable(site, before.inputs[0])
    affine = as_affine(before)
    if not affine or source.shape[-1] % len(affine.factors):
        return None
    pads = isinstance(op, ops.Convolution) and any(op.padding)
    if affine.offsets.any() and (pads or isinstance(op, ops.TransposeConv)):
        return None
    assert weights.data is not None
    factors, offsets = (np.resize(part, source.shape[-1]) for part in affine[1:])
    added = op.filters(op.scale_inputs(weights.data, offsets)).sum(axis=1)
    return site.emit(
        op,
        site.step(ops.Reshape(source.shape), affine.source),
        site.constant(op.scale_inputs(weights.data, factors), weights),
        site.constant(bias.data + added, bias),
    )


def _affine_after_mean(site: RewriteSite) -> Tensor | None:
    """mean(f x + o) = f mean(x) + o, which has fewer values and may fold further."""
    op, source = site.op, site.inputs[0]
    if not isinstance(op, ops.Mean) or len(source.shape) - 1 in op.axes:
        return None
    affine = as_affine(_absorbable(site, source))
    if not affine:
        return None
    scaled = site.step(ops.Mul(), site.step(op, affine.source), site.constant(affine.factors))
    return site.emit(ops.Add(), scaled, site.constant(affine.offsets))


def _identity(site: RewriteSite) -> Tensor | None:
    affine = as_affine(site.node)
    if not affine or (affine.factors != 1).any() or affine.offsets.any():
        return None
    assert isinstance(site.op, ops.Arithmetic)
    plain = site.op.activation is Activation.NONE and not site.output.quantization
    return affine.source if plain else None


def _as_activation(op: ops.Operator) -> Activation | None:
    if isinstance(op, ops.Relu | ops.Relu6 | ops.Clip):
        return next((kind for kind in Activation if kind.value == op.useful_range), None)
    return None


def _clamp_into_layer(site: RewriteSite) -> Tensor | None:
    activation = _as_activation(site.op)
    layer = _absorbable(site, site.inputs[0])
    if not (activation and layer):
        return None
    # These commute with a clamp, which may then fold into the layer before them.
    commutes = isinstance(layer.op, ops.MaxPool2D | ops.Reshape | ops.Transpose)
    if commutes and _absorbable(site, layer.inputs[0]):
        return site.emit(layer.op, site.step(site.op, layer.inputs[0]))
    if isinstance(layer.op, ops.Weighted | ops.Arithmetic | ops.Pool):
        return site.emit(replace(layer.op, activation=activation), *layer.inputs)
    return None


def _hard_sigmoid_into_layer(site: RewriteSite) -> Tensor | None:
    """Its slope and offset fold into the layer, and int8's saturation then does its clamp."""
    op, layer = site.op, _absorbable(site, site.inputs[0])
    if not (isinstance(op, ops.HardSigmoid) and layer and isinstance(layer.op, ops.Weighted)):
        return None
    sloped = site.step(ops.Mul(), layer.output, site.constant(op.alpha))
    return site.emit(ops.Clip(0.0, 1.0), site.step(ops.Add(), sloped, site.constant(op.beta)))


def _scale_into_layer(site: RewriteSite) -> Tensor | None:
    """A node that only rounds gives its scale to the node before it."""
    layer = site.producer(site.inputs[0])
    if not (isinstance(site.op, ops.Requantize) and layer):
        return None
    free = site.is_private(layer.output) and not layer.output.quantization
    return site.emit(layer.op, *layer.inputs) if free else None


def _affine_as_layer(site: RewriteSite) -> Tensor | None:
    """A 1x1 depthwise layer has a scale for each channel, and rounds once for both steps."""
    affine = as_affine(site.node)
    if (
        not affine
        or len(site.output.shape) != 4
        or any(t.quantization for t in site.inputs if t.data is not None)
    ):
        return None
    if np.ptp(affine.factors) == np.ptp(affine.offsets) == 0:
        return None
    assert isinstance(site.op, ops.Arithmetic)
    weights = site.constant(affine.factors.reshape(1, 1, 1, -1))
    op = ops.DepthwiseConv2D(activation=site.op.activation)
    return site.emit(op, affine.source, weights, site.constant(affine.offsets))


def _pool_as_mean(site: RewriteSite) -> Tensor | None:
    """A mean has a scale of its own, and an average pool only its input's, which is coarser."""
    op, source = site.op, site.inputs[0]
    if not isinstance(op, ops.AveragePool2D) or op.activation is not Activation.NONE:
        return None
    if op.window != source.shape[1:3] or any(op.padding):
        return None
    shares_scale = source.quantization and site.output.quantization in (None, source.quantization)
    return None if shares_scale else site.emit(ops.Mean((1, 2), True), source)


def _centre_logits(site: RewriteSite) -> Tensor | None:
    """Softmax ignores what all classes share, so the logits need no range for it."""
    layer = _absorbable(site, site.inputs[0])
    if not (isinstance(site.op, ops.Softmax) and layer):
        return None
    if not isinstance(layer.op, ops.FullyConnected | ops.Conv2D) or layer.inputs[1].quantization:
        return None
    source, *constants = layer.inputs
    if source.shape[-1] != constants[0].shape[-1]:
        return None
    centred = [
        site.constant(t.data - t.data.mean(axis=0), t) for t in constants if t.data is not None
    ]
    return site.emit(site.op, site.copy(layer, source, *centred))


RULES: list[Rule] = [
    _identity,
    _affine_after_layer,
    _affine_before_layer,
    _affine_after_mean,
    _clamp_into_layer,
    _hard_sigmoid_into_layer,
    _scale_into_layer,
    _pool_as_mean,
]
LAST_RESORTS: list[Rule] = [_affine_after_layer, _affine_as_layer]
ONCE: list[Rule] = [_centre_logits]
