"""The keys that tell a model's preprocessing, in its own file or in `pvc.toml`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ValidationInfo, field_validator

from pvc.common import units
from pvc.tomlfile import Table

PerChannel = Annotated[tuple[float, ...], BeforeValidator(units.parse_numbers)]
PixelRange = Annotated[tuple[float, float], BeforeValidator(units.parse_range)]


class PixelKeys(Table):
    pixel_range: PixelRange | None = None
    mean: PerChannel | None = None
    std: PerChannel | None = None
    channel_order: Literal["rgb", "bgr"] | None = None
    resize: Literal["crop", "stretch"] | None = None
    binarize: Literal["off", "auto", "dark", "light"] | None = None

    @field_validator("mean", "std")
    @classmethod
    def _fits_channels(
        cls, values: tuple[float, ...] | None, info: ValidationInfo
    ) -> tuple[float, ...] | None:
        if values is not None and len(values) not in (1, 3):
            raise ValueError(f"give one number, or one for each of 3 channels, not {len(values)}")
        if values and info.field_name == "std" and min(values) <= 0:
            raise ValueError("a deviation must be above 0")
        return values
