"""Rewrites attention, in float, into a form that loses less in int8."""

from pvc.ir import Tensor, ops
from pvc.passes.rewrite import RewriteSite, Rule

_FEWEST_KEYS = 32  # with fewer, even shares are several steps of a softmax


def _is_shares(site: RewriteSite, tensor: Tensor) -> bool:
    """Whether each row sums to 1, and the model has not settled how it is rounded."""
    node = site.producer(tensor)
    while node and isinstance(node.op, ops.Reshape):
        node = site.producer(node.inputs[0])
    if not (node and isinstance(node.op, ops.Softmax)) or node.output.quantization:
        return False
    return node.output.shape[-1] == tensor.shape[-1]


def _centre_values(site: RewriteSite) -> Tensor | None:
    """shares . values = shares . (values - their mean) + their mean

    An int8 softmax has steps of 1/256, so among hundreds of keys most shares round to zero. In this
    form, what they lose goes to the values' mean, and not to nothing.
    """
    if not isinstance(site.op, ops.MatMul) or site.inputs[0].shape[-1] < _FEWEST_KEYS:
        return None
    for side, (shares, values) in enumerate((site.inputs, site.inputs[::-1])):
        if _is_shares(site, shares) and not (values.quantization or site.output.quantization):
            mean = site.step(ops.Mean((2,), keep_dims=True), values)
            centred = site.step(ops.Sub(), values, mean)
            product = site.step(site.op, *((centred, shares) if side else (shares, centred)))
            shape = mean.shape if side else (mean.shape[0], 1, mean.shape[1])
            return site.emit(ops.Add(), product, site.step(ops.Reshape(shape), mean))
    return None


ONCE: list[Rule] = [_centre_values]
