"""Rules that rewrite, in float, what TFLite Micro could not run in int8."""

from dataclasses import replace

import numpy as np

from pvc.ir import Tensor, ops
from pvc.ir.ops.pool import same_or_no_padding
from pvc.passes.rewrite import RewriteSite, Rule


def pad_average_pool(site: RewriteSite) -> Tensor | None:
    """Any other padding than SAME: pool over zeros, then make up for them at the border."""
    op, source = site.op, site.inputs[0]
    if not isinstance(op, ops.AveragePool2D) or not same_or_no_padding(site.node):
        return None
    padded = site.step(ops.Pad(ops.image_widths(op.padding)), source)
    plain = replace(op, padding=ops.NO_PADDING, activation=ops.Activation.NONE)
    factors = site.constant(np.prod(op.window) / op.counts(source.shape))
    return site.emit(ops.Mul(activation=op.activation), site.step(plain, padded), factors)


RULES: list[Rule] = [pad_average_pool]
