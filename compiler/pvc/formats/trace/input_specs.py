"""A model's inputs as its file declares them, and the fixed shapes that they get."""

from collections.abc import Sequence
from dataclasses import dataclass

from pvc.errors import Refusal
from pvc.formats.limits import check_shape
from pvc.formats.loaded import InputSize
from pvc.ir.graph import Shape

_PIXEL_DEPTHS = (1, 3, 4)


@dataclass(frozen=True)
class InputSpec:
    name: str
    shape: Sequence[int | None]  # None where the file leaves a size open

    @property
    def is_planar_image(self) -> bool:
        """Whether it can only be NCHW."""
        if len(self.shape) != 4:
            return False
        first, last = self.shape[1], self.shape[3]
        if first is None or last is None:
            return first is not None
        return first in _PIXEL_DEPTHS and last not in _PIXEL_DEPTHS

    @property
    def unbatched(self) -> list[int | None]:
        """An open batch is 1, and so is the batch of images that an exporter was shown."""
        is_batch = self.shape and (self.shape[0] is None or len(self.shape) == 4)
        return [1, *self.shape[1:]] if is_batch else list(self.shape)

    def fixed_shape(self, size: InputSize | None) -> Shape:
        """With a batch of 1, and `size` for an open height and width."""
        shape = self.unbatched
        first = 2 if self.is_planar_image else 1
        if size and len(shape) in (3, 4) and None in (given := shape[first : first + 2]):
            shape[first : first + 2] = [old or new for old, new in zip(given, size, strict=True)]
        if None in shape:
            way_out = "Export the model with a fixed input shape"
            if len(shape) in (3, 4) and not size:
                way_out = "Give its height and width with --input-size, such as 96x96"
            raise Refusal(f"the input {self.name!r}, {self}, leaves its size open. {way_out}")
        fixed = tuple(int(length or 0) for length in shape)
        check_shape(fixed)
        return fixed

    def image_size(self, size: InputSize | None) -> Shape:
        return self.fixed_shape(size)[2 if self.is_planar_image else 1 :][:2]

    def __str__(self) -> str:
        return "x".join("?" if size is None else str(size) for size in self.shape)


def fixed_shapes(specs: Sequence[InputSpec], size: InputSize | None) -> list[Shape]:
    if size and specs and all(spec.image_size(size) != tuple(size) for spec in specs):
        raise Refusal(
            f"--input-size is {size[0]}x{size[1]}, but the input {specs[0].name!r} is fixed at "
            f"{specs[0]}. Leave the flag out, or export the model at that size"
        )
    return [spec.fixed_shape(size) for spec in specs]
