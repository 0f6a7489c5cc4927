"""Converters for the operators that move values, and for the shape arithmetic that folds away."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pvc.formats import dilation
from pvc.formats.indexing import resolve_key, split_spans, strided_key
from pvc.formats.limits import check_shape
from pvc.formats.tflite.call import Call, Converter
from pvc.formats.trace.tracer import broadcast_shape
from pvc.ir import Tensor, compose, ops
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import MASK
from pvc.ir.quantization import is_integer, to_real


def _shaped(call: Call, tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return call.builder.reshape(tensor, shape, call.name)


def _reshape(call: Call) -> Tensor:
    source, declared = call[0], call.declared[0]
    if declared.size == source.size and not call.record.outputs[0].open_axes[1:]:
        shape = list(declared.shape)  # what TFLite Micro goes by
    else:
        shape = call.integers(1) if call.optional(1) else call.option("NewShape")
    if shape.count(-1) == 1 and 0 not in shape:
        shape = [source.size // -math.prod(shape) if size == -1 else size for size in shape]
    return call.emit(ops.Reshape(tuple(shape)), source)


def _squeeze(call: Call) -> Tensor:
    shape = call[0].shape
    named = {compose.axis_of(axis, len(shape)) for axis in call.options.get("SqueezeDims", ())}
    axes = named or {axis for axis, size in enumerate(shape) if size == 1}
    return _shaped(call, call[0], [size for axis, size in enumerate(shape) if axis not in axes])


def _with_axis(call: Call, tensor: Tensor, axis: int) -> Tensor:
    axis = compose.axis_of(axis, len(tensor.shape) + 1)
    return _shaped(call, tensor, (*tensor.shape[:axis], 1, *tensor.shape[axis:]))


def _widths(call: Call, index: int, axes: int) -> tuple[tuple[int, int], ...]:
    values = call.integers(index, 2 * axes)
    return tuple(zip(values[::2], values[1::2], strict=True))


def _pad(call: Call) -> Tensor:
    value = 0.0
    if call.optional(2):
        require(call[2].size == 1, "its border must be one number")
        value = float(to_real(call.constant(2), call[2]).item())
    return call.emit(ops.Pad(_widths(call, 1, len(call[0].shape)), value), call[0])


def _mirror_pad(call: Call) -> Tensor:
    mode = "symmetric" if call.options.get("Mode") else "reflect"
    widths = _widths(call, 1, len(call[0].shape))
    return compose.mirror_pad(call.builder, call[0], widths, mode, call.name)


def _concatenate(call: Call) -> Tensor:
    require(call.activation is ops.Activation.NONE, "it has a fused activation")
    axis = compose.axis_of(call.options.get("Axis", 0), len(call[0].shape))
    return call.emit(ops.Concat(axis), *(tensor for tensor in call.operands if tensor.size))


def _pack(call: Call) -> Tensor:
    """Unlike CONCATENATION, it copies bytes whatever their scales."""
    axis, first = call.options.get("Axis", 0), call[0]
    parts = []
    for tensor in call.operands:
        part = _with_axis(call, tensor, axis)
        if is_integer(part) and part.quantization != first.quantization:
            part = call.builder.add(
                ops.Reshape(part.shape), part, name=call.name, quantization=first.quantization
            )
        parts.append(part)
    return compose.join(call.builder, parts, axis, call.name)


def _pieces(call: Call, source: Tensor, axis: int, sizes: Sequence[int] | int) -> list[Tensor]:
    spans = split_spans(source.shape[compose.axis_of(axis, len(source.shape))], sizes)
    require(len(spans) == len(call.declared), f"it has {len(call.declared)} outputs")
    return [
        compose.take(call.builder, source, axis, range(*span), declared.name)
        for span, declared in zip(spans, call.declared, strict=True)
    ]


def _unpack(call: Call) -> list[Tensor]:
    shape = call[0].shape
    axis = compose.axis_of(call.options.get("Axis", 0), len(shape))
    return [
        call.builder.reshape(piece, (*shape[:axis], *shape[axis + 1 :]), piece.name)
        for piece in _pieces(call, call[0], axis, [1] * len(call.declared))
    ]


def _slice(call: Call) -> Tensor:
    shape = call[0].shape
    spans = zip(call.integers(1, len(shape)), call.integers(2, len(shape)), shape, strict=True)
    ranges = (range(first, end if size == -1 else first + size) for first, size, end in spans)
    return call.emit(ops.Slice(tuple(ranges)), call[0])


def _strided_slice(call: Call) -> Tensor:
    begins = call.integers(1)
    ends, steps = call.integers(2, len(begins)), call.integers(3, len(begins))
    if call.options.get("Offset"):  # the ends count from the begins
        ends = [begin + end for begin, end in zip(begins, ends, strict=True)]
    names = ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
    masks = [call.options.get(f"{name}Mask", 0) for name in names]
    slices, shape = resolve_key(call[0].shape, strided_key(begins, ends, steps, masks=masks))
    ranges = (range(size)[part] for size, part in zip(call[0].shape, slices, strict=True))
    return _shaped(call, call.emit(ops.Slice(tuple(ranges)), call[0]), shape)


def _reverse(call: Call) -> Tensor:
    axes = {compose.axis_of(axis, len(call[0].shape)) for axis in call.integers(1)}
    ranges = (range(size)[:: -1 if n in axes else 1] for n, size in enumerate(call[0].shape))
    return call.emit(ops.Slice(tuple(ranges)), call[0])


def _transpose(call: Call) -> Tensor:
    perm = (compose.axis_of(axis, len(call[0].shape)) for axis in call.integers(1))
    return call.emit(ops.Transpose(tuple(perm)), call[0])


def _gather(call: Call) -> Tensor:
    require(not call.options.get("BatchDims"), "it has batch axes")
    shape = call[0].shape
    axis = compose.axis_of(call.options.get("Axis", 0), len(shape))
    taken = compose.gather(call.builder, call[0], axis, call.integers(1), call.name)
    return _shaped(call, taken, (*shape[:axis], *call[1].shape, *shape[axis + 1 :]))


def _update_slice(call: Call) -> Tensor:
    """The update goes in along one axis after another, the last first."""
    b, whole, part = call.builder, call[0], call[1]
    require(len(whole.shape) == len(part.shape), "its update has other axes than its input")
    spare = np.subtract(whole.shape, part.shape)
    require((spare >= 0).all(), "its update is larger than its input")
    starts = np.clip(call.integers(2, len(spare)), 0, spare).tolist()
    spans = [range(start, start + size) for start, size in zip(starts, part.shape, strict=True)]
    part = b.add(ops.Reshape(part.shape), part, name=call.name, quantization=whole.quantization)
    for axis in reversed(range(len(spans))):
        sides = range(spans[axis].start), range(spans[axis].stop, whole.shape[axis])
        before, after = (
            [
                call.step(
                    ops.Slice((*spans[:axis], side, *map(range, whole.shape[axis + 1 :]))), whole
                )
            ]
            if side
            else []
            for side in sides
        )
        part = compose.join(b, [*before, part, *after], axis, call.name)
    return part


def _zeros_like(call: Call) -> Tensor:
    """TFLite Micro writes bytes of zero, whatever the zero point."""
    declared = call.declared[0]
    return replace(declared, shape=call[0].shape, data=np.zeros(call[0].shape, declared.dtype))


def _range(call: Call) -> Tensor:
    require(all(call[n].size == 1 for n in range(3)), "its bounds must be single numbers")
    start, stop, step = (call.constant(n).item() for n in range(3))
    require(step and math.isfinite((stop - start) / step), "its range has no end")
    check_shape([max(int((stop - start) / step), 0)])
    return _known(call, np.arange(start, stop, step))


def _broadcast(call: Call) -> Tensor:
    shape = call.integers(1)
    require(call[0].size and len(shape) >= len(call[0].shape), f"its input cannot become {shape}")
    source = _shaped(call, call[0], (1,) * (len(shape) - len(call[0].shape)) + call[0].shape)
    multiples = [wanted // size for wanted, size in zip(shape, source.shape, strict=True)]
    return compose.tile(call.builder, source, multiples, call.name)


def _in_blocks(function: Callable[..., Tensor], call: Call) -> Tensor:
    return function(call.builder, call[0], call.integers(1), call.integers(2), call.name)


def _known(call: Call, values: object) -> Tensor:
    return call.builder.constant(np.asarray(values).astype(call.declared[0].dtype), call.name)


def _cast(call: Call) -> Tensor:
    """It converts the stored numbers, and knows nothing of their scale."""
    source, stored, wanted = call[0], call.record.inputs[0], call.record.outputs[0]
    assert stored
    if (stored.type, stored.quantization) == (wanted.type, wanted.quantization):
        return source
    if stored.type == "BOOL" and (wanted.quantization == MASK or wanted.type.startswith("FLOAT")):
        return source
    to_float = wanted.type.startswith("FLOAT")
    require(to_float or not wanted.quantization, f"pvc cannot cast to {wanted.type} with a scale")
    if source.dtype.kind == "f" and not stored.type.startswith("FLOAT"):  # held as real values
        if not stored.quantization:  # an input's bytes
            require(to_float, f"pvc cannot cast it to {wanted.type}")
            return source
        scales, zero_points = stored.quantization.scales, stored.quantization.zero_points
        require(to_float and len(scales) == 1 and scales[0], f"pvc cannot cast it to {wanted.type}")
        steps = call.step(ops.Mul(), source, call.scalar(1 / scales[0]))
        return call.emit(ops.Add(), steps, call.scalar(zero_points[0]))
    if source.data is None:
        require(to_float and source.dtype.kind == "f", f"pvc cannot cast a tensor to {wanted.type}")
        return source
    return _known(call, source.data)


def _fill(call: Call) -> Tensor:
    shape = call.integers(0)
    check_shape(shape)
    require(call[1].size == 1, "its value must be one number")
    return replace(
        call[1], shape=tuple(shape), data=np.broadcast_to(call.constant(1).reshape(()), shape)
    )


def _folded(function: np.ufunc, call: Call) -> Tensor:
    a, b = (np.reshape(call.integers(index), call[index].shape) for index in (0, 1))
    check_shape(broadcast_shape(a.shape, b.shape))
    return _known(call, function(a, b))


def _product(call: Call) -> Tensor:
    keep = bool(call.options.get("KeepDims"))
    axes = {compose.axis_of(axis, len(call[0].shape)) for axis in call.integers(1)}
    return _known(call, call.constant(0).prod(tuple(axes), keepdims=keep))


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": partial(_in_blocks, dilation.batch_to_space),
    "BROADCAST_ARGS": lambda c: _known(c, broadcast_shape(c.integers(0), c.integers(1))),
    "BROADCAST_TO": _broadcast,
    "CAST": _cast,
    "CONCATENATION": _concatenate,
    "DENSIFY": lambda c: c[0],  # the parser has unpacked it
    "DEPTH_TO_SPACE": lambda c: compose.depth_to_space(
        c.builder, c[0], c.option("BlockSize"), c.name
    ),
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "EMBEDDING_LOOKUP": lambda c: compose.gather(c.builder, c[1], 0, c.integers(0), c.name),
    "EXPAND_DIMS": lambda c: _with_axis(c, c[0], c.integers(1, 1)[0]),
    "FILL": _fill,
    "FLOOR_DIV": partial(_folded, np.floor_divide),
    "FLOOR_MOD": partial(_folded, np.mod),
    "GATHER": _gather,
    "GATHER_ND": lambda c: compose.gather_nd(c.builder, c[0], c.constant(1), c.name),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "RANK": lambda c: _known(c, len(c[0].shape)),
    "REDUCE_PROD": _product,
    "RESHAPE": _reshape,
    "REVERSE_V2": _reverse,
    "SHAPE": lambda c: _known(c, c[0].shape),
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": partial(_in_blocks, dilation.space_to_batch),
    "SPACE_TO_DEPTH": lambda c: compose.space_to_depth(
        c.builder, c[0], c.option("BlockSize"), c.name
    ),
    "SPLIT": lambda c: _pieces(c, c[1], c.integers(0, 1)[0], len(c.declared)),
    "SPLIT_V": lambda c: _pieces(c, c[0], c.integers(2, 1)[0], c.integers(1)),
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda c: compose.tile(c.builder, c[0], c.integers(1), c.name),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}
