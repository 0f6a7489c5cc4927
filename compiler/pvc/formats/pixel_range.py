"""What a model's first layers tell of the pixels that it was trained on."""

from typing import Any

import numpy as np

from pvc.ir import ops
from pvc.ir.graph import Array, Graph

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])


def preprocessing_of_first_layers(graph: Graph) -> dict[str, Any]:
    """A model that scales its own input, by 1/255 say, shows which range it expects."""
    if len(graph.inputs) != 1 or len(graph.inputs[0].shape) != 4:
        return {}
    steps = _scalings(graph)
    if any(_suits_bytes(*step) for step in steps):
        return {"pixel_range": (0.0, 255.0)}
    for gain, offset in steps:
        centre = -offset / gain
        if np.allclose([gain, offset], [[2], [-1]]) or (
            centre.shape == (3,) and np.allclose(centre, _IMAGENET_MEAN, 0, 0.005)
        ):
            return {"pixel_range": (0.0, 1.0)}
    return {}


def _suits_bytes(gain: Array, offset: Array) -> bool:
    centre = -offset / gain
    to_unit = np.allclose(gain, 1 / 255.5, 0.003, 0) and not offset.any()
    return to_unit or bool(np.all((centre > 90) & (centre < 165) & (gain > 0) & (gain <= 1)))


def _scalings(graph: Graph) -> list[tuple[Array, Array]]:
    """The gain and offset, by channel, after each of the constant sums and products in front."""
    tensor = graph.inputs[0]
    gain, offset = np.ones(tensor.shape[-1]), np.zeros(tensor.shape[-1])
    steps = []
    while len(readers := graph.consumers[tensor]) == 1:
        (node,) = readers
        data = node.inputs[-1].data
        if data is None or data.shape[-1:] not in ((), (1,), gain.shape) or data.size > gain.size:
            break
        if isinstance(node.op, ops.Mul) and data.all():
            gain, offset = gain * data.ravel(), offset * data.ravel()
        elif isinstance(node.op, ops.Additive):
            offset = node.op.ufunc(offset, data.ravel())
        else:
            break
        steps.append((gain, offset))
        tensor = node.output
    return steps
