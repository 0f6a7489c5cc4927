"""ONNX's convolutions, pools and resizing, which take their channels first."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pvc.formats.limits import MAX_STEP
from pvc.formats.onnx.call import Call, Converter, attributes
from pvc.formats.trace import arithmetic, arrange, nn
from pvc.formats.trace.strided_view import inverse
from pvc.formats.trace.tracer import Tracer, Value, known, order_of, require_length
from pvc.ir import ops
from pvc.ir.compose import axis_of
from pvc.ir.graph import Array
from pvc.ir.ops.base import require, require_sane

_BY_AXIS = ("pads", "kernel_shape", "strides", "dilations")


def _planar(function: Callable[[Tracer, Call, Value], Value]) -> Converter:
    def convert(t: Tracer, call: Call) -> Value:
        if call.get("channels_last"):  # ONNX Runtime's own pools have this
            return function(t, call, call[0])
        return arrange.move_axis(t, function(t, call, arrange.move_axis(t, call[0], 1, -1)), -1, 1)

    return convert


def _steps(call: Call, x: Value) -> tuple[list[int], list[int]]:
    ones = [1] * (x.ndim - 2)
    stride, dilation = call.get("strides") or ones, call.get("dilations") or ones
    nn.require_geometry(x, stride, dilation)
    return stride, dilation


def _stated_widths(call: Call, x: Value) -> nn.Widths:
    pads = call.get("pads") if call.get("auto_pad", "NOTSET") in ("NOTSET", "") else None
    count = x.ndim - 2
    pads = pads or [0, 0] * count
    require_length(pads, 2 * count, "padding")
    return list(zip(pads[:count], pads[count:], strict=True))


def _widths(call: Call, x: Value, window: nn.Sizes) -> nn.Widths:
    if not (mode := call.get("auto_pad", "")).startswith("SAME"):
        return _stated_widths(call, x)
    widths = nn.same_widths(x, window, *_steps(call, x))
    return widths if mode == "SAME_UPPER" else [pair[::-1] for pair in widths]


def _require_window(call: Call, window: nn.Sizes) -> None:
    stated = call.get("kernel_shape", list(window))
    require(stated == list(window), f"its kernel_shape, {stated}, is not that of its weights")


def _convolution(t: Tracer, call: Call, x: Value) -> Value:
    kernel = arrange.move_axis(t, call[1], 1, -1)
    require(
        kernel.shape[-1] * call.get("group", 1) == x.shape[-1],
        f"weights of shape {list(call[1].shape)} do not fit {x.shape[-1]} input channels",
    )
    _require_window(call, kernel.shape[1:-1])
    widths = _widths(call, x, kernel.shape[1:-1])
    return nn.convolve(t, x, kernel, call.optional(2), *_steps(call, x), widths)


def _transposed(t: Tracer, call: Call, x: Value) -> Value:
    nn.require_geometry(x, call[1].shape[2:])
    groups, (inputs, outputs, *window) = call.get("group", 1), call[1].shape
    _require_window(call, window)
    by_group = t.reshape(call[1], (groups, inputs // groups, outputs, *window))
    kernel = t.reshape(arrange.move_axis(t, by_group, 1, -1), (groups * outputs, *window, -1))
    stride, dilation = _steps(call, x)
    extra, mode = call.get("output_padding", [0] * len(window)), call.get("auto_pad", "")
    require_length(extra, len(window), "output padding")
    sizes = call.get("output_shape")
    if not sizes and mode.startswith("SAME"):
        sizes = [size * step for size, step in zip(x.shape[1:-1], stride, strict=True)]
    crop = [(a, b - more) for (a, b), more in zip(_stated_widths(call, x), extra, strict=True)]
    if sizes:
        whole = nn.crop_to(x, sizes[-len(window) :], window, stride, dilation, centred=False)
        for axis, (_, spare) in enumerate(whole):
            total = max(spare + extra[axis], 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            crop[axis] = (before, spare - before)
    return nn.convolve_transposed(t, x, kernel, call.optional(2), stride, dilation, crop)


def _has_idle_axes(call: Call, x: Value) -> bool:
    """Whether a pool in three dimensions moves along the first alone."""
    pads, steps = call.get("pads", []), (call.get(name, [])[1:] for name in _BY_AXIS[1:])
    return x.ndim == 5 and not any(pads[1:3] + pads[4:]) and all(set(s) <= {1} for s in steps)


def _response_norm(t: Tracer, call: Call, x: Value) -> Value:
    size = call.attributes["size"]
    factors = call.get("bias", 1.0), call.get("alpha", 1e-4) / size, call.get("beta", 0.75)
    return nn.response_norm(t, x, ((size - 1) // 2, size // 2), *factors)


def _pool(kind: type[ops.Pool]) -> Converter:
    def pool(t: Tracer, call: Call, x: Value) -> Value:
        if _has_idle_axes(call, x):  # as in PyTorch's local response normalisation
            kept = {n: call.get(n)[::3] for n in _BY_AXIS if call.get(n)}
            along_one = replace(call, attributes=attributes({**call.attributes.values, **kept}))
            pooled = pool(t, along_one, t.reshape(x, (*x.shape[:2], -1)))
            return t.reshape(pooled, (*pooled.shape[:2], *x.shape[2:]))
        window, (stride, dilation) = call.attributes["kernel_shape"], _steps(call, x)
        nn.require_geometry(x, window)
        require(set(dilation) == {1}, "pvc lacks dilated pools")
        widths = _widths(call, x, window)
        extra = [0] * len(window)
        for axis, (before, after) in enumerate(widths if call.get("ceil_mode") else ()):
            span = before + x.shape[1 + axis] + after - window[axis]
            last_start = -(-span // stride[axis]) * stride[axis]
            if last_start < before + x.shape[1 + axis]:  # a window may not start in the padding
                extra[axis] = last_start - span
        if call.get("count_include_pad"):
            x, widths = arrange.pad(t, x, [(0, 0), *widths, (0, 0)]), [(0, 0)] * len(window)
        widths = [(a, b + more) for (a, b), more in zip(widths, extra, strict=True)]
        return nn.pool(t, kind, x, window, stride, widths)

    return _planar(pool)


def _global_pool(kind: type[ops.Reduction]) -> Converter:
    return _planar(lambda t, call, x: arithmetic.reduction(t, kind, x, range(1, x.ndim - 1), True))


def _new_sizes(call: Call) -> tuple[list[int], list[float]]:
    """Each axis's new length, and the scale that places its samples."""
    shape = call[0].shape
    axes = [axis_of(axis, len(shape)) for axis in call.get("axes", range(len(shape)))]
    sizes, scales = list(shape), [1.0] * len(shape)
    require(call[0].size, "its input is empty")
    if wanted := call.integers("sizes", 3):
        require_length(wanted, len(axes), "size")
        policy = call.get("keep_aspect_ratio_policy", "stretch")
        require(policy == "stretch", f"pvc lacks its policy {policy}")
        for axis, size in zip(axes, wanted, strict=True):
            sizes[axis] = 1 if (axis, size, shape[0]) == (0, call.batch, 1) else size
            scales[axis] = sizes[axis] / shape[axis]
    else:
        given = (
            call.get("scales") or known(call[1 if call.opset < 11 else 2], "scale").ravel().tolist()
        )
        require_length(given, len(axes), "scale")
        require(all(0 < scale < MAX_STEP for scale in given), f"its scales are {given}")
        for axis, scale in zip(axes, given, strict=True):
            sizes[axis], scales[axis] = math.floor(np.float32(scale) * shape[axis]), scale
    require_sane(sizes)
    return sizes, scales


def _places(call: Call, old: int, new: int, scale: float) -> Array:
    """Where each new sample lies among the old ones. Rounding is in float32, as in runtimes."""
    usual = "half_pixel" if call.opset >= 11 else "asymmetric"
    index, factor = np.arange(new, dtype=np.float32), np.float32(scale)
    centred = (index + 0.5) / factor - 0.5
    mapping = call.get("coordinate_transformation_mode", usual)
    mappings = {
        "half_pixel": centred,
        "pytorch_half_pixel": centred * (new > 1),
        "half_pixel_symmetric": centred + old / 2 * (1 - new / (old * scale)),
        "align_corners": index * (old - 1) / max(new - 1, 1),
        "asymmetric": index / factor,
        "tf_half_pixel_for_nn": centred + 0.5,
    }
    require(mapping in mappings, f"pvc lacks its mapping {mapping}")
    places = mappings[mapping]
    if call.get("mode", "nearest") == "nearest":
        oldest = "floor" if scale >= 1 else "ceil"
        roundings = {
            "round_prefer_floor": np.ceil(places - 0.5),
            "round_prefer_ceil": np.floor(places + 0.5),
            "floor": np.floor(places),
            "ceil": np.ceil(places),
        }
        rounding = call.get("nearest_mode", "round_prefer_floor" if call.opset >= 11 else oldest)
        require(rounding in roundings, f"pvc lacks its rounding {rounding}")
        places = roundings[rounding]
    return np.asarray(np.clip(places, 0, old - 1))


def _resize(t: Tracer, call: Call) -> Value:
    x, mode = call[0], call.get("mode", "nearest")
    require(
        mode in ("nearest", "linear", "bilinear"),
        f"it resizes by {mode}, and pvc by nearest or bilinear only",
    )
    sizes, scales = _new_sizes(call)
    require(not call.get("antialias") or min(scales, default=1) >= 1, "pvc lacks its antialiasing")
    changed = {axis for axis in range(x.ndim) if scales[axis] != 1}
    if not changed:
        return x
    orders = (order_of(x), (0, *range(2, x.ndim), 1), tuple(range(x.ndim)))
    order = next((order for order in orders if changed <= set(order[1:-1])), None)
    require(order and x.ndim in (3, 4), "pvc resizes only the height and the width of an image")
    assert order
    places = [_places(call, x.shape[axis], sizes[axis], scales[axis]) for axis in order[1:-1]]
    kind = ops.ResizeNearest if mode == "nearest" else ops.ResizeBilinear
    return t.transpose(nn.resample(t, kind, t.transpose(x, order), places), inverse(order))


def _in_blocks(function: Callable[[Tracer, Value, int, bool], Value]) -> Converter:
    return _planar(
        lambda t, c, x: function(t, x, c.attributes["blocksize"], c.get("mode") == "CRD")
    )


CONVERTERS: dict[str, Converter] = {
    "Conv": _planar(_convolution),
    "ConvTranspose": _planar(_transposed),
    "MaxPool": _pool(ops.MaxPool2D),
    "AveragePool": _pool(ops.AveragePool2D),
    "GlobalMaxPool": _global_pool(ops.ReduceMax),
    "GlobalAveragePool": _global_pool(ops.Mean),
    "LRN": _planar(_response_norm),
    "Resize": _resize,
    "Upsample": _resize,
    "DepthToSpace": _in_blocks(arrange.depth_to_space),
    "SpaceToDepth": _in_blocks(arrange.space_to_depth),
}
