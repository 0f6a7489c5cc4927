"""The structs and functions of `templates/runtime/`, as ctypes sees them."""

import ctypes
from ctypes import c_int32, c_uint8, c_void_p
from functools import cache

CERTAIN = 10_000
UNKNOWN = -1
LARGEST_SIDE = 16_384

# In the order of the C enums, with the bytes that a pixel takes.
FORMATS = {"grey": 1, "rgb": 3, "bgr": 3, "rgbx": 4, "bgrx": 4, "rgb565-high": 2, "rgb565-low": 2}
BINARIZE_MODES = ("off", "auto", "dark", "light")
QUALITIES = ("usable", "dark", "bright", "blank")


def words(names: str) -> list[tuple[str, type[c_int32]]]:
    return [(name, c_int32) for name in names.split()]


class Frame(ctypes.Structure):
    _fields_ = (("pixels", c_void_p), *words("width height stride format turns mirror flip"))


class Preprocessing(ctypes.Structure):
    _fields_ = (
        *words("width height channels bgr stretch binarize letterbox padding yuv"),
        ("margins", c_int32 * 4),
        ("table", c_uint8 * 768),
    )


class Box(ctypes.Structure):
    _fields_ = words("x y width height")


class View(ctypes.Structure):
    _fields_ = (*words("quality"), ("track", Box))


@cache
def runtime_library() -> ctypes.CDLL:
    """The runtime for this computer. It is compiled at the first use, and cached on disk."""
    from pvc.device.zig import load_library
    from pvc.vision.sources import loop_files

    return load_library(loop_files())
