"""The keys that tell a model's preprocessing, in its own file or in `pvc.toml`."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from pvc.common import units
from pvc.tomlfile import Table
from pvc.vision.preprocess import ChannelOrder, Region, Resize

_HALVES = {
    "top": (0, 0, 1, 0.5),
    "bottom": (0, 0.5, 1, 1),
    "left": (0, 0, 0.5, 1),
    "right": (0.5, 0, 1, 1),
}


def _parse_region(value: object) -> Region:
    parts = value if isinstance(value, list | tuple) else re.split(r"[,;:\s]+", str(value).strip())
    try:
        shares = _HALVES.get(str(value).strip().lower()) or map(units.parse_share, parts)
        left, top, right, bottom = shares
        if left < right and top < bottom:
            return left, top, right, bottom
    except ValueError:
        pass
    raise ValueError(
        f"{value!r} is no region: give its left, top, right and bottom as shares of the frame, "
        f"such as 0,0.5,1,1, or name a half: {', '.join(_HALVES)}"
    )


PerChannel = Annotated[tuple[float, ...], BeforeValidator(units.parse_numbers)]
PixelRange = Annotated[tuple[float, float], BeforeValidator(units.parse_range)]


class PixelKeys(Table):
    pixel_range: PixelRange | None = None
    mean: PerChannel | None = None
    std: PerChannel | None = None
    channel_order: ChannelOrder | None = None
    resize: Resize | None = None
    binarize: Literal["off", "auto", "dark", "light"] | None = None
    region: Annotated[Region, BeforeValidator(_parse_region)] | None = None
    padding: Annotated[int, Field(ge=0, le=255)] | None = None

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
