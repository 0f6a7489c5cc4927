"""What sets the three classification recipes apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from numpy.random import Generator

from pvc_models.scenes.no_pipe import no_pipe
from pvc_models.scenes.pipes import pipe_frames
from pvc_models.scenes.tracks import track_frames
from pvc_models.training.classify.augment import Augmentation
from pvc_models.type_aliases import Pixels

Simulator: TypeAlias = Callable[[int, int, bool], Iterator[tuple[Pixels, str]]]
"""From a count, a seed and whether they are to be held out, to frames with their labels."""


@dataclass(frozen=True)
class Recipe:
    name: str
    size: int
    augmentation: Augmentation
    fine_augmentation: Augmentation | None = None
    """In its place when an earlier model is fine-tuned."""
    architecture: str = "compact"
    colour: bool | None = False
    """None: as the images are."""
    mirror: bool = True
    resize: Literal["crop", "stretch"] = "crop"
    binarize: Literal["off", "auto", "dark", "light"] = "off"
    reference: tuple[str, int] | None = None
    """The published network and its input size, which `--architecture reference` gives."""
    simulator: Simulator | None = None
    """A recipe that has one also has a shipped model, trained on it."""
    samples: int = 0
    outliers: Callable[[Generator], Pixels] | None = None
    """Draws a frame of no class. The network learns to score all classes alike on it."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Further keys of the `pvc.toml` that training leaves."""

    @property
    def own_settings(self) -> dict[str, Any]:
        return {"name": self.name.replace("-", "_"), **self.settings}

    def network(self, name: str) -> tuple[str, int | None]:
        """An architecture's own name and, for the reference, the size that goes with it."""
        name = name.strip().lower()
        return self.reference if name == "reference" and self.reference else (name, None)


CLASSIFIER = Recipe(
    "classifier",
    size=64,
    augmentation=Augmentation(degrees=12, shift=0.1, zoom=0.15),
    colour=None,
    mirror=False,  # it would merge classes such as `b` and `d`
)
PIPE_FEATURES = Recipe(
    "pipe-features",
    size=96,  # a distant joint is one pixel thick, and at 64 it is lost among stains
    # Real pipes are lit less evenly than the simulated ones.
    augmentation=Augmentation(
        degrees=6, shift=0.08, zoom=0.06, brightness=0.4, gamma=0.45, blur=0.6, noise=0.01
    ),
    reference=("conv5", 96),
    simulator=pipe_frames,
    samples=40000,
    outliers=no_pipe,
)
LINE_FOLLOW = Recipe(
    "line-follow",
    size=48,
    # The line's position is the answer, so nothing may move it far.
    augmentation=Augmentation(degrees=6, shift=0.015, zoom=0.05),
    fine_augmentation=Augmentation(degrees=3, shift=0.01, zoom=0.03),
    architecture="compact-0.5",
    colour=None,
    resize="stretch",
    binarize="auto",
    reference=("mobilenet-v2-1.0+cbam", 224),
    simulator=track_frames,
    samples=12000,
    settings={"target": "openmv-h7", "uart": {}},
)
RECIPES = {recipe.name: recipe for recipe in (CLASSIFIER, PIPE_FEATURES, LINE_FOLLOW)}
