"""What a model file may ask for. Each limit is checked before the memory or time is spent."""

import math
from collections.abc import Iterable
from pathlib import Path

from pvc.errors import Refusal

MAX_FILE_BYTES = 2**31 - 1  # what protocol buffers and flatbuffers can address
MAX_TENSOR_ELEMENTS = 2**27
MAX_CONSTANT_BYTES = 2**31
MAX_AXES = 16
MAX_LAYERS = 50_000
MAX_NESTING = 32
MAX_STEP = 2**20  # of a stride, a dilation or a pool's window


def check_shape(shape: Iterable[int]) -> None:
    sizes = [int(size) for size in shape]
    if len(sizes) > MAX_AXES:
        raise Refusal(f"a shape has {len(sizes):,} axes")
    if min(sizes, default=0) < 0:
        raise Refusal(f"the shape {sizes} has a negative size")
    if math.prod(size or 1 for size in sizes) > MAX_TENSOR_ELEMENTS:
        raise Refusal(f"the shape {sizes} has more than {MAX_TENSOR_ELEMENTS:,} elements")


class Allowance:
    """Counts the constants that a file makes its reader unpack or compute."""

    def __init__(self) -> None:
        self._left = MAX_CONSTANT_BYTES

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Refusal(f"the model's constants take more than {MAX_CONSTANT_BYTES:,} bytes")


def file_inside(folder: Path, name: str) -> Path:
    """A file that a model names, which may not lie outside the model's folder, even by a link."""
    if "\0" in name:
        raise Refusal(f"the model refers to {name!r}, which is no file name")
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise Refusal(f"the model refers to {name!r}, outside its own folder, which is not read")
    if not path.is_file():
        raise Refusal(f"its weights are in {name!r}, which is missing. Copy it beside the model")
    return path
