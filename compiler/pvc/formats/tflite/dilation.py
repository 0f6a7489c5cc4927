"""SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, which is how TensorFlow writes a dilated convolution."""

from dataclasses import replace

from pvc import ops
from pvc.formats.tflite.call import Call, Rule
from pvc.ir import Node, Shape, Tensor, compose
from pvc.ops.base import require, require_image

_MAX_PHASES = 4096


def _as_image(call: Call) -> tuple[Tensor, ops.Pair, ops.Padding]:
    """The input, the block and the border. A one-dimensional signal is an image of one row."""
    source, block = call[0], call.integers(1)
    border = call.integers(2, 2 * len(block))
    if len(block) == 1 and len(source.shape) == 3:
        source = call.builder.reshape(source, (source.shape[0], 1, *source.shape[1:]), call.name)
        block, border = [1, *block], [0, 0, *border]
    require_image(source)
    down, across = block
    require(min(block) > 0 and down * across <= _MAX_PHASES, f"its block is {block}")
    top, bottom, left, right = border
    return source, (down, across), (top, bottom, left, right)


def _in_own_rank(call: Call, image: Tensor) -> Tensor:
    shape = image.shape if len(call[0].shape) == 4 else (image.shape[0], *image.shape[2:])
    return call.builder.reshape(image, shape, call.name)


def _phases(shape: Shape, block: ops.Pair) -> list[ops.Slice]:
    images, rows, columns, channels = map(range, shape)
    return [
        ops.Slice((images, rows[i :: block[0]], columns[j :: block[1]], channels))
        for i in range(block[0])
        for j in range(block[1])
    ]


def _space_to_batch(call: Call) -> Tensor:
    source, block, padding = _as_image(call)
    padded = call.step(ops.Pad(ops.image_widths(padding)), source)
    parts = [call.step(phase, padded) for phase in _phases(padded.shape, block)]
    return _in_own_rank(call, compose.join(call.builder, parts, 0, call.name))


def _behind_reshapes(call: Call, tensor: Tensor) -> Node | None:
    """The node that wrote a tensor, if reshapes since then have come back to its shape."""
    node = call.builder.producer.get(tensor)
    while node and isinstance(node.op, ops.Reshape):
        node = call.builder.producer.get(node.inputs[0])
    return node if node and node.output.shape == tensor.shape else None


def _as_dilated(call: Call, source: Tensor, block: ops.Pair) -> Tensor | None:
    layer = _behind_reshapes(call, source)
    if not (layer and isinstance(layer.op, ops.Convolution)):
        return None
    op, join = layer.op, _behind_reshapes(call, layer.inputs[0])
    if not (join and join.op == ops.Concat(0) and op == type(op)(activation=op.activation)):
        return None
    parts = [node for tensor in join.inputs if (node := call.builder.producer.get(tensor))]
    wholes = {node.inputs[0] for node in parts}
    if len(wholes) != 1 or len(parts) != len(join.inputs):
        return None
    whole = wholes.pop()
    if [node.op for node in parts] != _phases(whole.shape, block):
        return None
    return call.builder.add(
        replace(op, dilation=block),
        whole,
        *layer.inputs[1:],
        name=layer.name,
        quantization=layer.output.quantization,
    )


def _batch_to_space(call: Call) -> Tensor:
    source, block, (top, bottom, left, right) = _as_image(call)
    merged = _as_dilated(call, source, block)
    if not merged:
        images, height, width, depth = source.shape
        images //= block[0] * block[1]
        split = call.step(ops.Reshape((*block, images * height, width, depth)), source)
        woven = call.step(ops.Transpose((2, 0, 3, 1, 4)), split)
        merged = call.step(ops.Reshape((images, height * block[0], width * block[1], depth)), woven)
    images, height, width, depth = merged.shape
    kept = range(images), range(top, height - bottom), range(left, width - right), range(depth)
    return _in_own_rank(call, call.step(ops.Slice(kept), merged))


RULES: dict[str, Rule] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SPACE_TO_BATCH_ND": _space_to_batch,
}
