"""Space-to-batch and batch-to-space, which is how TensorFlow writes a dilated convolution.

Each is built from slices and transposes. Where a plain convolution lies between the two,
batch-to-space gives one dilated convolution instead, and nothing reads the rest.
"""

from collections.abc import Sequence
from dataclasses import replace

from pvc.ir import Node, Shape, Tensor, compose, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops.base import require, require_image

_MAX_PHASES = 4096


def space_to_batch(
    b: GraphBuilder, x: Tensor, block: Sequence[int], padding: Sequence[int], name: str
) -> Tensor:
    image, steps, border = _as_image(b, x, block, padding, name)
    padded = b.add(ops.Pad(ops.image_widths(border)), image, name=f"{name}/pad")
    parts = [b.add(phase, padded, name=f"{name}/slice") for phase in _phases(padded.shape, steps)]
    return _in_rank_of(b, x, compose.join(b, parts, 0, name), name)


def batch_to_space(
    b: GraphBuilder, x: Tensor, block: Sequence[int], crop: Sequence[int], name: str
) -> Tensor:
    image, steps, (top, bottom, left, right) = _as_image(b, x, block, crop, name)
    merged = _as_dilated(b, image, steps) or _interleaved(b, image, steps, name)
    images, height, width, depth = merged.shape
    kept = range(images), range(top, height - bottom), range(left, width - right), range(depth)
    return _in_rank_of(b, x, b.add(ops.Slice(kept), merged, name=f"{name}/slice"), name)


def _as_image(
    b: GraphBuilder, x: Tensor, block: Sequence[int], border: Sequence[int], name: str
) -> tuple[Tensor, ops.Pair, ops.Padding]:
    """The input, the block and the border. A one-dimensional signal is an image of one row."""
    if len(block) == 1 and len(x.shape) == 3:
        x = b.reshape(x, (x.shape[0], 1, *x.shape[1:]), name)
        block, border = [1, *block], [0, 0, *border]
    require_image(x)
    require((len(block), len(border)) == (2, 4), "its block must be a height and a width")
    down, across = block
    require(min(block) > 0 and down * across <= _MAX_PHASES, f"its block is {block}")
    top, bottom, left, right = border
    return x, (down, across), (top, bottom, left, right)


def _in_rank_of(b: GraphBuilder, x: Tensor, image: Tensor, name: str) -> Tensor:
    shape = image.shape if len(x.shape) == 4 else (image.shape[0], *image.shape[2:])
    return b.reshape(image, shape, name)


def _phases(shape: Shape, block: ops.Pair) -> list[ops.Slice]:
    images, rows, columns, channels = map(range, shape)
    return [
        ops.Slice((images, rows[i :: block[0]], columns[j :: block[1]], channels))
        for i in range(block[0])
        for j in range(block[1])
    ]


def _interleaved(b: GraphBuilder, x: Tensor, block: ops.Pair, name: str) -> Tensor:
    images, height, width, depth = x.shape
    images //= block[0] * block[1]
    x = b.reshape(x, (*block, images * height, width, depth), f"{name}/reshape")
    x = b.add(ops.Transpose((2, 0, 3, 1, 4)), x, name=f"{name}/transpose")
    return b.reshape(x, (images, height * block[0], width * block[1], depth), f"{name}/reshape")


def _behind_reshapes(b: GraphBuilder, tensor: Tensor) -> Node | None:
    """The node that wrote a tensor, if reshapes since then have come back to its shape."""
    node = b.producer.get(tensor)
    while node and isinstance(node.op, ops.Reshape):
        node = b.producer.get(node.inputs[0])
    return node if node and node.output.shape == tensor.shape else None


def _as_dilated(b: GraphBuilder, x: Tensor, block: ops.Pair) -> Tensor | None:
    layer = _behind_reshapes(b, x)
    if not (layer and isinstance(layer.op, ops.Convolution)):
        return None
    op, join = layer.op, _behind_reshapes(b, layer.inputs[0])
    if not (join and join.op == ops.Concat(0) and op == type(op)(activation=op.activation)):
        return None
    parts = [node for tensor in join.inputs if (node := b.producer.get(tensor))]
    wholes = {node.inputs[0] for node in parts}
    if len(wholes) != 1 or len(parts) != len(join.inputs):
        return None
    whole = wholes.pop()
    if [node.op for node in parts] != _phases(whole.shape, block):
        return None
    return b.add(
        replace(op, dilation=block),
        whole,
        *layer.inputs[1:],
        name=layer.name,
        quantization=layer.output.quantization,
    )
