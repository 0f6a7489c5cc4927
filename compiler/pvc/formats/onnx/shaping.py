"""ONNX's operators that rearrange a tensor, and those that only compute shapes."""

import math

import numpy as np

from pvc.formats.onnx.call import Call, Converter, dtype_of
from pvc.formats.trace import arithmetic, arrange
from pvc.formats.trace.arithmetic import fold, number
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value, known, require_length
from pvc.ir import compose
from pvc.ir.compose import axis_of
from pvc.ir.ops.base import require


def _shape(call: Call) -> list[int]:
    """The shape that a node asks for. A fixed batch in it follows the input's."""
    shape = call.integers("shape", 1)
    if isinstance(call[0], StridedView) and call[0].shape[:1] == (1,) and shape[:1] == [call.batch]:
        shape[0] = 1
    return shape


def _reshape(t: Tracer, call: Call) -> Value:
    shape = _shape(call)
    if not call.get("allowzero"):
        require(0 not in shape[call[0].ndim :], f"its input cannot become {shape}")
        shape = [size or call[0].shape[axis] for axis, size in enumerate(shape)]
    return t.reshape(call[0], shape)


def flatten(t: Tracer, x: Value, axis: int) -> Value:
    return t.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _slice(t: Tracer, call: Call) -> Value:
    starts, ends = call.integers("starts", 1), call.integers("ends", 2)
    axes = call.integers("axes", 3, range(len(starts)))
    steps = call.integers("steps", 4, [1] * len(starts))
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists differ in length")
    parts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Python takes nothing backwards from before the start, where ONNX takes the first.
        parts[axis] = slice(max(start, -call[0].shape[axis_of(axis, call[0].ndim)]), end, step)
    return arrange.cut(t, call[0], parts)


def _split(t: Tracer, call: Call) -> list[Value]:
    return arrange.split(t, call[0], call.integers("split", 1) or call.outputs, call.get("axis", 0))


def _pad(t: Tracer, call: Call) -> Value:
    x, pads = call[0], call.integers("pads", 1)
    widths = [(0, 0)] * x.ndim
    axes = call.integers("axes", 3, range(x.ndim))
    require_length(pads, 2 * len(axes), "padding")
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis_of(axis, x.ndim)] = before, after
    return arrange.pad(t, x, widths, call.get("mode", "constant"), call.number("value", 2, 0.0))


def _cast_like(t: Tracer, call: Call) -> Value:
    like = call[1]
    return arithmetic.cast(
        t, call[0], "float32" if isinstance(like, StridedView) else like.dtype.name
    )


def _constant(t: Tracer, call: Call) -> Value:
    require_length(call.attributes.values, 1, "list of values")
    (name,) = call.attributes.values
    require(name.startswith("value"), "its value is missing")
    return np.asarray(call.attributes[name], np.float32 if "float" in name else None)


def _identity(t: Tracer, call: Call) -> Value:
    return call[0]


def _dropout(t: Tracer, call: Call) -> Value:
    require(
        not call.number("training_mode", 2, 0), "it was exported in training. Call model.eval()"
    )
    return call[0]


def _folded(function: np.ufunc) -> Converter:
    return lambda t, call: fold(t, function, *call.values(function.nin))


def _product(t: Tracer, call: Call) -> Value:
    axes = call.integers("axes", 1) or ([] if call.get("noop_with_empty_axes") else None)
    return arithmetic.product(t, call[0], axes, call.get("keepdims", 1))


def _scatter(t: Tracer, call: Call) -> Value:
    require(call.get("reduction", "none") == "none", "pvc lacks its reduction")
    target = fold(t, np.copy, call[0])
    indices, updates = known(call[1], "index"), known(call[2], "update")
    depth = indices.shape[-1] if indices.ndim else 0
    require(indices.dtype.kind == "i" and 0 < depth <= target.ndim, "its indices do not fit")
    sizes = np.array(target.shape[:depth])
    require(((-sizes <= indices) & (indices < sizes)).all(), "an index is outside its input")
    require(updates.shape == indices.shape[:-1] + target.shape[depth:], "its updates do not fit")
    target[tuple(np.moveaxis(indices, -1, 0))] = updates
    return target


def _gather_nd(t: Tracer, call: Call) -> Value:
    require(not call.get("batch_dims"), "it has batch axes")
    taken = compose.gather_nd(t.builder, t.tensor(call[0]), known(call[1], "index"), t.name)
    return (
        t.result(taken) if taken.data is None else taken.data.astype(known(call[0], "input").dtype)
    )


MOVEMENTS: dict[str, Converter] = {
    "Identity": _identity,
    "Reshape": _reshape,
    "Flatten": lambda t, call: flatten(t, call[0], call.get("axis", 1)),
    "Transpose": lambda t, call: t.transpose(call[0], call.get("perm")),
    "Squeeze": lambda t, call: arrange.squeeze(t, call[0], call.integers("axes", 1)),
    "Unsqueeze": lambda t, call: arrange.expand_dims(t, call[0], call.integers("axes", 1)),
    "Slice": _slice,
    "Split": _split,
    "Gather": lambda t, call: arrange.gather(t, call[0], call[1], call.get("axis", 0)),
    "GatherND": _gather_nd,
    "Tile": lambda t, call: arrange.tile(t, call[0], call.integers("repeats", 1)),
    "Expand": lambda t, call: arrange.broadcast(t, call[0], _shape(call)),
    "Shape": lambda t, call: arrange.shape_of(call[0])[call.get("start") : call.get("end")],
    "Size": lambda t, call: np.array(call[0].size),
}
CONVERTERS: dict[str, Converter] = {
    **MOVEMENTS,
    "Concat": lambda t, call: arrange.concatenate(t, call.values(), call.attributes["axis"]),
    "Pad": _pad,
    "Dropout": _dropout,
    "Cast": lambda t, c: arithmetic.cast(t, c[0], dtype_of(c.attributes["to"]).name),
    "CastLike": _cast_like,
    "Constant": _constant,
}
ON_CONSTANTS: dict[str, Converter] = {
    "ConstantOfShape": lambda t, c: arrange.filled(
        t, c.integers("shape", 0), np.asarray(c.get("value", number(0)))
    ),
    "Range": lambda t, call: arrange.arange(t, *call.values(3)),
    "ReduceProd": _product,
    "ScatterND": _scatter,
    "Mod": lambda t, call: fold(t, np.fmod if call.get("fmod") else np.mod, *call.values(2)),
    "Floor": _folded(np.floor),
    "Ceil": _folded(np.ceil),
    "Round": _folded(np.rint),
    "Sign": _folded(np.sign),
    "Sin": _folded(np.sin),
    "Cos": _folded(np.cos),
}
