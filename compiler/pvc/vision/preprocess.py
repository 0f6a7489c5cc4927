"""Frames to a model's input."""

import ctypes
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pvc.errors import Refusal
from pvc.vision import native
from pvc.vision.encoding import FLOAT, Array, Encoding

_FORMAT_CODES = {name: code for code, name in enumerate(native.FORMATS)}
_USUAL_FORMATS = {1: "grey", 3: "rgb", 4: "rgbx"}
_WHOLE_SIDE = 65_536

ChannelOrder = Literal["rgb", "bgr", "yuv"]
Resize = Literal["crop", "stretch", "letterbox"]
Region = tuple[float, float, float, float]  # left, top, right, bottom: shares of the upright frame


@dataclass(frozen=True)
class Preprocessing:
    """What a model saw in training: `(pixel scaled to pixel_range - mean) / std`."""

    height: int
    width: int
    channels: int
    pixel_range: tuple[float, float] = (0.0, 255.0)
    mean: tuple[float, ...] = (0.0,)  # one for all channels, or one each in the model's order
    std: tuple[float, ...] = (1.0,)
    channel_order: ChannelOrder = "rgb"
    resize: Resize = "crop"
    binarize: Literal["off", "auto", "dark", "light"] = "off"
    region: Region = (0.0, 0.0, 1.0, 1.0)
    padding: int = 114  # the grey level of a letterbox's bars

    def __post_init__(self) -> None:
        if self.channels not in (1, 3):
            raise Refusal(f"an image has 1 or 3 channels, and this input has {self.channels}")
        _check_size("the model's input", self.width, self.height)
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels):
                raise Refusal(f"{key} has {len(values)} numbers, for {self.channels} channel(s)")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def is_filled_by(self, width: int, height: int, rotation: int = 0) -> bool:
        """Whether a camera's frames of this size need no enlarging."""
        left, top, right, bottom = self.region
        across, down = (height, width) if rotation % 180 else (width, height)
        sides = across * (right - left) >= self.width, down * (bottom - top) >= self.height
        return any(sides) if self.resize == "letterbox" else all(sides)

    def levels(self) -> Array:
        """The real value of each pixel level, by channel: (channels, 256)."""
        low, high = self.pixel_range
        scaled = np.tile(low + np.arange(256) * (high - low) / 255, (self.channels, 1))
        mean, std = np.reshape(self.mean, (-1, 1)), np.reshape(self.std, (-1, 1))
        return np.asarray((scaled - mean) / std)

    def as_struct(self, encoding: Encoding) -> native.Preprocessing:
        """The C value. It holds no pointers, so its bytes suit every target."""
        table = np.tile(np.arange(256, dtype=np.uint8), (3, 1))  # a float input keeps its pixels
        if not encoding.is_float:
            table[: self.channels] = encoding.encode(self.levels()).view(np.uint8)
        left, top, right, bottom = self.region
        margins = (round(share * _WHOLE_SIDE) for share in (left, top, 1 - right, 1 - bottom))
        return native.Preprocessing(
            self.width,
            self.height,
            self.channels,
            self.channel_order == "bgr",
            self.resize == "stretch",
            native.BINARIZE_MODES.index(self.binarize),
            self.resize == "letterbox",
            self.padding,
            self.channel_order == "yuv",
            (ctypes.c_int32 * 4)(*margins),
            (ctypes.c_uint8 * table.size).from_buffer_copy(table.tobytes()),
        )


@dataclass(frozen=True)
class Orientation:
    """What makes a camera's frame upright: first the rotation, then the mirror and the flip."""

    rotation: int = 0  # degrees clockwise
    mirror: bool = False
    flip: bool = False

    @property
    def words(self) -> tuple[int, int, int]:
        return self.rotation // 90 % 4, int(self.mirror), int(self.flip)


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def of(cls, box: native.Box) -> "Box":
        return cls(box.x, box.y, box.width, box.height)


class View(NamedTuple):
    values: Array  # (height, width, channels)
    quality: str  # "usable", or why not: "dark", "bright" or "blank"
    track: Box | None  # round the binarised line, in the input's pixels


def _check_size(what: str, width: int, height: int) -> None:
    if not (0 < width <= native.LARGEST_SIDE and 0 < height <= native.LARGEST_SIDE):
        raise Refusal(f"{what} is {width}x{height}; each side may be 1 to {native.LARGEST_SIDE}")


class Preprocessor:
    """Takes uint8 frames of shape (H, W) or (H, W, bytes a pixel). Threads may share one.

    `pixel_format` is one of `native.FORMATS`. Without it a frame is grey, RGB or RGBX, by shape.
    """

    def __init__(
        self,
        spec: Preprocessing,
        encoding: Encoding = FLOAT,
        orientation: Orientation | None = None,
        library: ctypes.CDLL | None = None,
    ) -> None:
        self.spec = spec
        self._library = library or native.runtime_library()
        self.struct = spec.as_struct(encoding)
        self._struct = ctypes.pointer(self.struct)
        self._orientation = (orientation or Orientation()).words
        self._levels = encoding.encode(spec.levels())
        self._is_float = encoding.is_float

    def __call__(self, frame: Array, pixel_format: str | None = None) -> Array:
        """The model's input, without a batch axis."""
        return self.view(frame, pixel_format).values

    def view(self, frame: Array, pixel_format: str | None = None) -> View:
        """The model's input, and what else the firmware learns from the frame."""
        picture, quality, track = self.picture(frame, pixel_format)
        return View(self.encode(picture), quality, track)

    def picture(self, frame: Array, pixel_format: str | None = None) -> View:
        """What the model sees, as uint8 pixels in its own channel order."""
        frame, described = self.describe(frame, pixel_format)
        picture, view = np.empty(self.spec.shape, np.uint8), native.View()
        self._library.pvc_picture(
            self._struct, ctypes.byref(described), _address(picture), ctypes.byref(view)
        )
        track = Box.of(view.track) if view.track.width else None
        return View(picture, native.QUALITIES[view.quality], track)

    def encode(self, picture: Array) -> Array:
        """The input for a picture; for a float model, also for a batch of them."""
        if self._is_float:
            values = np.empty(picture.shape, self._levels.dtype)
            for channel, levels in enumerate(self._levels):
                values[..., channel] = levels.take(picture[..., channel])
            return values
        values = np.array(picture, np.uint8, order="C").reshape(self.spec.shape)
        self._library.pvc_quantize(self._struct, _address(values))
        return values.view(self._levels.dtype)

    def as_input(self, written: Array) -> Array:
        """The input, from the bytes that `pvc_preprocess` wrote."""
        return self.encode(written) if self._is_float else written.view(self._levels.dtype)

    def to_frame(self, box: Box, frame: native.Frame) -> Box:
        """A box in the input's pixels, as it lies in a frame that `describe` has described."""
        moved = native.Box(*box)
        self._library.pvc_box_to_frame(self._struct, ctypes.byref(frame), ctypes.byref(moved))
        return Box.of(moved)

    def mask_to_frame(self, mask: Array, frame: native.Frame) -> Array:
        """Classes that cover the input, for each pixel of the frame. Those outside it get -1."""
        part = native.Box()
        self._library.pvc_filled_part(self._struct, ctypes.byref(frame), ctypes.byref(part))
        seen = self.to_frame(Box.of(part), frame)
        sides = (seen.width, seen.height) if frame.turns % 2 else (seen.height, seen.width)
        spans = (part.y, part.height, self.spec.height), (part.x, part.width, self.spec.width)
        for axis, (side, (start, length, whole)) in enumerate(zip(sides, spans, strict=True)):
            centres = start + (np.arange(side) + 0.5) * length / side
            mask = mask.take((centres * mask.shape[axis] / whole).astype(int), axis)
        mask = np.rot90(mask[:: -1 if frame.flip else 1, :: -1 if frame.mirror else 1], frame.turns)
        result = np.full((frame.height, frame.width), -1, np.int16)
        result[seen.y : seen.y + seen.height, seen.x : seen.x + seen.width] = mask
        return result

    def describe(self, frame: Array, pixel_format: str | None) -> tuple[Array, native.Frame]:
        """The C value for a frame, and the array that must outlive it."""
        if frame.ndim == 2:
            frame = frame[..., None]
        depth = frame.shape[2] if frame.ndim == 3 else 0
        name = pixel_format or _USUAL_FORMATS.get(depth, "rgb")
        if frame.dtype != np.uint8 or depth != native.FORMATS.get(name):
            raise Refusal(
                f"a {frame.dtype} array of shape {frame.shape} is no {name} frame: give uint8 "
                f"(height, width, bytes a pixel), in one of {', '.join(native.FORMATS)}"
            )
        height, width, _ = frame.shape
        _check_size("the frame", width, height)
        if not frame[0].flags.c_contiguous or abs(frame.strides[0]) >= 2**31:
            frame = np.ascontiguousarray(frame)
        layout = width, height, frame.strides[0], _FORMAT_CODES[name]
        return frame, native.Frame(frame.ctypes.data, *layout, *self._orientation)


def _address(array: Array) -> object:
    return ctypes.byref(ctypes.c_uint8.from_buffer(array.data))
