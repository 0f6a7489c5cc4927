"""The networks that a sweep tries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from pvc.errors import Refusal
from pvc.tomlfile import nearest
from pvc_models.training.classify.recipes import RECIPES

FAMILIES = {
    "compact": ("compact-0.5", "compact", "compact-1.5"),
    "depth": tuple(f"conv{depth}" for depth in range(2, 7)),
    "size": ("compact",),
    "separable": ("separable3", "separable5"),
    "attention": ("compact+se", "compact+eca", "compact+cbam"),
    "mobilenet": (
        "mobilenet-v1-0.25", "mobilenet-v1-0.5", "mobilenet-v2-0.35", "mobilenet-v2-0.5",
    ),
}  # fmt: skip
DETECTOR_FAMILIES = {
    "pyramid": ("pyramid-0.5", "pyramid", "pyramid-1.5"),
    "size": ("pyramid",),
    "mobilenet": ("mobilenet-v1-0.25", "mobilenet-v2-0.35"),
}
SIZE_FAMILY, DETECTOR_SIZES = (32, 48, 64, 96), (96, 128, 160, 192)
MOST_CANDIDATES = 500


@dataclass(frozen=True)
class Candidate:
    architecture: str
    size: int | None
    start: str


def candidates(
    recipe: str,
    families: Sequence[str] = (),
    architectures: Sequence[str] = (),
    sizes: Sequence[int] = (),
    starts: Sequence[str] = (),
) -> list[Candidate]:
    """Each architecture at each size from each start. With no names given, every family."""
    detector = recipe == "detector"
    known, usual = (DETECTOR_FAMILIES, DETECTOR_SIZES) if detector else (FAMILIES, SIZE_FAMILY)
    for family in families:
        if family not in known:
            raise Refusal(f"there is no family {family!r}; {nearest(family, known)}")
    unsized: Sequence[int | None] = [None]
    shapes: list[tuple[str, int | None]] = [*product(architectures, sizes or unsized)]
    for family in families or (() if architectures else known):
        own = usual if family == "size" else (None,)
        shapes += product(known[family], sizes or own)
    found = [
        Candidate(name, size, start)
        for (name, size), start in product(shapes, starts or ["scratch"])
        if start == "scratch" or _is_mobilenet(name, recipe)
    ]
    if not found:
        raise Refusal("--from imagenet has weights for the MobileNets, and this sweep has none")
    if len(found) > MOST_CANDIDATES:
        raise Refusal(f"these are {len(found):,} networks, and the limit is {MOST_CANDIDATES}")
    return found


def _is_mobilenet(name: str, recipe: str) -> bool:
    name = RECIPES[recipe].network(name)[0] if recipe in RECIPES else name.strip().lower()
    return name.startswith("mobilenet")
