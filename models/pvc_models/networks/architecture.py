"""Architectures by name, such as `conv5`, `separable4+se` or `mobilenet-v2-0.35+cbam`."""

import re
from dataclasses import dataclass

from pvc.errors import Refusal

FORMS = (
    "compact[-WIDTH], conv2 to conv6, separable2 to separable6, mobilenet-v1-WIDTH or "
    "mobilenet-v2-WIDTH, optionally followed by +se, +eca or +cbam"
)
DETECTOR_FORMS = "pyramid[-WIDTH], mobilenet-v1-WIDTH or mobilenet-v2-WIDTH"
_DETECTOR = re.compile(r"(pyramid|mobilenet)[^+]*")
_NAME = re.compile(
    r"(?:(?P<stack>conv|separable)(?P<depth>[2-6])"
    r"|(?P<scaled>compact|pyramid|mobilenet-v[12])(?:-(?P<width>\d+(?:\.\d+)?))?)"
    r"(?:\+(?P<attention>se|eca|cbam))?"
)
WIDTHS = (0.1, 4.0)
LARGEST_SIZE = 512


@dataclass(frozen=True)
class Architecture:
    family: str
    depth: int
    """How often the network halves its input."""
    width: float
    attention: str | None

    @staticmethod
    def parse(name: str, detector: bool = False) -> "Architecture":
        plain = name.strip().lower()
        suits = _DETECTOR.fullmatch(plain) if detector else not plain.startswith("pyramid")
        if not (suits and (match := _NAME.fullmatch(plain))):
            forms = DETECTOR_FORMS if detector else FORMS
            raise Refusal(f"there is no architecture {name!r} for this recipe: choose {forms}")
        width = float(match["width"] or 1)
        if not WIDTHS[0] <= width <= WIDTHS[1]:
            raise Refusal(f"{name}: the width must lie between {WIDTHS[0]} and {WIDTHS[1]}")
        family = match["stack"] or match["scaled"]
        depth = int(match["depth"] or (4 if family == "compact" else 5))
        return Architecture(family, depth, width, match["attention"])

    @property
    def sizes(self) -> range:
        """The input sizes that it takes."""
        return range(max(16, 2**self.depth), LARGEST_SIZE + 1)
