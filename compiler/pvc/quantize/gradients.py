"""How much a float graph's outputs move with each tensor: one backward pass, in NumPy.

The outputs are projected on a random direction for each sample, so that a squared gradient is, on
average, the outputs' squared error for a unit error in that value.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from pvc.ir import Array, Graph, Node, Shape, Tensor, ops
from pvc.ir.ops.window import padded, windows

_STEP = 1e-2  # of a finite difference, as a share of the values' size


def _scattered(
    op: ops.Convolution | ops.Pool, shape: Shape, window: Shape, tap: Callable[[int, int], Array]
) -> Array:
    """Adds what each place in a window passes back, where that place lies in the input."""
    top, bottom, left, right = op.padding
    height, width, depth = shape[-3:]
    dilation = op.dilation if isinstance(op, ops.Convolution) else (1, 1)
    total = np.zeros((*shape[:-3], top + height + bottom, left + width + right, depth), np.float32)
    for i, j in np.ndindex(window):
        part = tap(i, j)
        target = total[..., i * dilation[0] :: op.stride[0], j * dilation[1] :: op.stride[1], :]
        target[..., : part.shape[-3], : part.shape[-2], :] += part
    return total[..., top : top + height, left : left + width, :]


def _through_layer(op: ops.Weighted, weights: Array, shape: Shape, grad: Array) -> Array:
    if isinstance(op, ops.TransposeConv):
        top, bottom, left, right = op.padding
        kept = grad[..., : grad.shape[-3] + min(bottom, 0), : grad.shape[-2] + min(right, 0), :]
        adjoint = ops.Conv2D(stride=op.stride, padding=(top, max(bottom, 0), left, max(right, 0)))
        return adjoint.accumulate(kept, np.ascontiguousarray(weights.transpose(3, 1, 2, 0)))
    if not isinstance(op, ops.Convolution):
        return np.asarray(grad @ weights)
    place, depth = grad.shape[:-1], shape[-1]

    def tap(i: int, j: int) -> Array:
        if isinstance(op, ops.DepthwiseConv2D):
            return np.asarray((grad * weights[0, i, j]).reshape(*place, depth, -1).sum(axis=-1))
        filters = weights[:, i, j].reshape(depth // weights.shape[3], -1, weights.shape[3])
        groups = grad.reshape(-1, *filters.shape[:2]).transpose(1, 0, 2) @ filters
        return np.asarray(groups.transpose(1, 0, 2).reshape(*place, depth))

    return _scattered(op, shape, weights.shape[1:3], tap)


def _through_pool(op: ops.Pool, source: Array, output: Array, grad: Array) -> Array:
    if isinstance(op, ops.AveragePool2D):
        shared = grad / op.counts(source.shape[1:])
        return _scattered(op, source.shape, op.window, lambda i, j: shared)
    view = windows(padded(source, op.padding, -np.inf), op.window, op.stride)
    return _scattered(
        op, source.shape, op.window, lambda i, j: grad * (view[..., i, j, :] == output)
    )


def _through_picking(op: ops.Operator, node: Node, grad: Array) -> list[Array]:
    """For an operator that only picks values: run it on their numbers, to see where each goes."""
    ends = np.cumsum([1, *(tensor.size for tensor in node.inputs)])  # 0 is padding
    numbers = (
        n + np.arange(t.size).reshape(1, *t.shape) for n, t in zip(ends, node.inputs, strict=False)
    )
    places = op.run_float(node, *numbers).ravel()
    sums = np.array([np.bincount(places, row.ravel(), ends[-1]) for row in grad], np.float32)
    return [
        sums[:, n : n + t.size].reshape(-1, *t.shape)
        for n, t in zip(ends, node.inputs, strict=False)
    ]


def _through_elements(node: Node, values: list[Array], grad: Array) -> list[Array]:
    def towards(index: int) -> Array:
        if node.inputs[index].data is not None:
            return grad
        x = values[index]
        step = np.float32(_STEP * np.abs(x).mean() + 1e-12)
        above, below = (
            node.op.run_float(node, *values[:index], x + shift, *values[index + 1 :])
            for shift in (step, -step)
        )
        full = grad * np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0)
        aligned = (len(x), *(1,) * (full.ndim - x.ndim), *x.shape[1:])
        spread = tuple(axis for axis, size in enumerate(aligned) if size < full.shape[axis])
        return np.asarray(full.sum(axis=spread).reshape(x.shape))

    return [towards(index) for index in range(len(values))]


def _backward(node: Node, values: list[Array], output: Array, grad: Array) -> list[Array]:
    op, source = node.op, values[0]
    if isinstance(op, ops.Weighted | ops.Pool) and op.activation is not ops.Activation.NONE:
        low, high = op.activation.value
        grad = grad * ((output > low) & (output < high))
    match op:
        case ops.Weighted():
            return [_through_layer(op, values[1][0], source.shape, grad)]
        case ops.Pool():
            return [_through_pool(op, source, output, grad)]
        case ops.Reshape():
            return [grad.reshape(source.shape)]
        case ops.Pad():
            return _through_picking(replace(op, value=0), node, grad)
        case ops.Movement():
            return _through_picking(op, node, grad)
        case ops.Resize():  # bilinear spreads its gradient a little wider, which matters not here
            nearest = ops.ResizeNearest(op.size, op.align_corners, op.half_pixel)
            return _through_picking(nearest, node, grad)
        case ops.Reduction():
            kept = (-1, *replace(op, keep_dims=True).output_shape(*node.inputs))
            if not isinstance(op, ops.Summation):
                return [grad.reshape(kept) * (source == output.reshape(kept))]
            share = 1 / op.count(node) if isinstance(op, ops.Mean) else 1
            return [np.broadcast_to(grad.reshape(kept) * share, source.shape)]
        case ops.MatMul():
            return [grad @ values[1], grad.swapaxes(-1, -2) @ source]
        case ops.PickBest():
            chosen = op.places(source)[:, None] == np.arange(source.shape[-1])[:, None]
            return [np.zeros_like(source), chosen @ grad]
        case ops.CumSum():
            return [op.run_float(node, grad[..., ::-1])[..., ::-1]]
        case ops.LogSoftmax():
            return [grad - np.exp(output) * grad.sum(axis=-1, keepdims=True)]
        case ops.L2Normalize():
            across = grad - output * (grad * output).sum(axis=-1, keepdims=True)
            return [across / np.linalg.norm(source, axis=-1, keepdims=True).clip(1e-6)]
        case ops.Softmax():
            return [op.beta * output * (grad - (grad * output).sum(axis=-1, keepdims=True))]
    return _through_elements(node, values, grad)


def gradients(
    graph: Graph, values: Mapping[Tensor, Array], seeds: Mapping[Tensor, Array]
) -> Iterator[tuple[Tensor, Array]]:
    """Of the sum of each seed times its tensor, for the tensors that it depends on, last first."""
    grads = dict(seeds)
    for node in reversed(graph.nodes):
        if node.output not in grads:
            continue
        grad = grads.pop(node.output)
        yield node.output, grad
        operands = [values[t] if t.data is None else t.data[None] for t in node.inputs]
        with np.errstate(all="ignore"):
            parts = _backward(node, operands, values[node.output], grad)
        for tensor, part in zip(node.inputs, parts, strict=False):
            if tensor.data is None:
                grads[tensor] = grads[tensor] + part if tensor in grads else part
    yield from grads.items()


def random_seeds(
    graph: Graph, values: Mapping[Tensor, Array], rng: np.random.Generator
) -> dict[Tensor, Array]:
    """Scaled so that errors count as shares of each output's variance.

    Probabilities are seeded at their logits: they themselves move only on the few unsure samples.
    """
    seeds = {}
    for output in graph.outputs:
        tensor, node = output, graph.producer.get(output)
        while node and isinstance(node.op, ops.Reshape | ops.Softmax | ops.Logistic):
            tensor, node = node.inputs[0], graph.producer.get(node.inputs[0])
        signs = rng.choice(np.array([-1, 1], np.float32), values[tensor].shape)
        seeds[tensor] = signs / np.float32(np.sqrt(tensor.size) * (values[tensor].std() or 1))
    return seeds
