"""Sizes, times, shares and ranges: as users type them, and as pvc prints them.

Each parser raises ValueError with a message for the user.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

_NUMBER = r"[0-9][0-9_]*(?:\.[0-9]*)?|\.[0-9]+"
_BYTES = {
    "": 1, "b": 1, "bytes": 1,
    "kb": 10**3, "mb": 10**6, "gb": 10**9,
    "kib": 2**10, "mib": 2**20, "gib": 2**30,
}  # fmt: skip
_MILLISECONDS: dict[str, Decimal | int] = {
    "us": Decimal("0.001"),
    "\N{GREEK SMALL LETTER MU}s": Decimal("0.001"),
    "ms": 1,
    "s": 1000,
}
_SHARES: dict[str, Decimal | int] = {"": 1, "%": Decimal("0.01")}
_LONGEST_NAME = 72


def _quantity(value: object, units: Mapping[str, Decimal | int], expected: str) -> Decimal:
    match = re.fullmatch(rf"\s*({_NUMBER})\s*(\S*)\s*", str(value).casefold()[:100])
    if not match or match[2] not in units:
        raise ValueError(f"{value!r} is not {expected}")
    return Decimal(match[1].replace("_", "")) * units[match[2]]


def parse_size(value: object) -> int:
    """Bytes, from `49152`, `48KiB`, `520kB` or `4MB`."""
    expected = "a size such as 49152, 48KiB, 520kB or 4MB (kB is 1,000 bytes and KiB is 1,024)"
    size = _quantity(value, _BYTES, expected)
    # 49.152 is a German 49,152 more likely than a fraction of a byte.
    if re.fullmatch(r"[\s0-9]*\.[0-9]{3}\s*(b|bytes)?", str(value).casefold()):
        raise ValueError(f"{value!r} is not a whole number of bytes; leave out the separator")
    return int(size)


def parse_time(value: object) -> float:
    """Milliseconds, from `200ms` or `0.2s`."""
    return float(_quantity(value, _MILLISECONDS, "a time with its unit, such as 200ms or 0.2s"))


def parse_share(value: object) -> float:
    """A share of one, from `0.95` or `95%`."""
    expected = "a share between 0 and 1 or a percentage, such as 0.05 or 5%"
    share = float(_quantity(value, _SHARES, expected))
    if share > 1:
        raise ValueError(f"{value!r} is not {expected}")
    return share


def parse_numbers(value: object) -> tuple[float, ...]:
    """Numbers, from one number, a list, or text such as `0.485,0.456,0.406`."""
    parts = value if isinstance(value, list | tuple) else re.split(r"[,:]", str(value))
    try:
        numbers = tuple(float(str(part).replace("\N{MINUS SIGN}", "-")) for part in parts)
    except ValueError:
        raise ValueError(f"{value!r} is not a list of numbers") from None
    if not all(n == 0 or 1e-9 <= abs(n) <= 1e9 for n in numbers):
        raise ValueError(f"{value!r} holds a number that is too large or too small")
    return numbers


def parse_range(value: object) -> tuple[float, float]:
    """What black and white are, from `0:255` or `[-1, 1]`."""
    try:
        low, high = parse_numbers(value)
    except ValueError:
        low = high = 0.0
    if low == high:
        raise ValueError(f"{value!r} is not a range such as 0:255, 0:1 or -1:1")
    return low, high


def parse_image_size(value: object) -> tuple[int, int]:
    """Height and width, from `HEIGHTxWIDTH` or one side of a square. A tuple is kept as it is."""
    if isinstance(value, tuple):
        return value
    side = r"\s*([1-9][0-9]{0,4})\s*"
    match = re.fullmatch(rf"{side}(?:[x\N{{MULTIPLICATION SIGN}}]{side})?", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not HEIGHTxWIDTH, such as 120x160")
    return int(match[1]), int(match[2] or match[1])


def format_size(size: int) -> str:
    for unit, factor in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= factor:
            return f"{size / factor:.{1 if unit == 'KiB' else 2}f} {unit}"
    return f"{size} B"


def format_time(milliseconds: float) -> str:
    if milliseconds >= 10_000:
        return f"{milliseconds / 1000:.1f} s"
    return f"{milliseconds:.1f} ms" if milliseconds >= 10 else f"{milliseconds:.3g} ms"


def format_count(count: int) -> str:
    for unit, factor in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return str(count)


def format_range(pixel_range: tuple[float, float]) -> str:
    return "{:.7g}:{:.7g}".format(*pixel_range)


def format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(layer: str) -> str:
    """TensorFlow's converter joins the names of all that it fused; the first is the output's."""
    first = layer.partition(";")[0] or layer
    return first if len(first) <= _LONGEST_NAME else f"...{first[3 - _LONGEST_NAME :]}"
