"""What a user asks of a training run, and what a recipe gives the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from pvc.errors import Refusal
from pvc_models.type_aliases import Floats, KerasModel, Predict


@dataclass(frozen=True)
class Options:
    """The flags of `pvc train`. None leaves the choice to the recipe."""

    data: Path | None = None
    """The user's images. Without them, a recipe that has a simulator trains on that."""
    architecture: str | None = None
    size: int | None = None
    """The side of the network's input, in pixels. A detector's other side may be shorter."""
    start: str | None = None
    """`scratch`, `shipped`, `imagenet`, or the path of an earlier model or of its folder."""
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    samples: int | None = None
    """How many frames to simulate."""
    validation: Path | None = None
    """Images to hold out, in place of a share of `data`."""
    colour: bool | None = None
    mirror: bool | None = None
    resize: Literal["crop", "stretch", "letterbox"] | None = None
    binarize: Literal["off", "auto", "dark", "light"] | None = None
    seed: int = 0

    def refuse(self, recipe: str, *flags: str) -> None:
        if given := [f"--{flag}" for flag in flags if getattr(self, flag) is not None]:
            raise Refusal(f"{recipe} does not take {' or '.join(given)}")


class Job(ABC):
    """A network with its data."""

    network: KerasModel
    loss: Any
    """A Keras loss, or a function of (truth, prediction)."""
    epochs: int
    epoch: int = 1
    """The one in progress. The loop sets it."""
    steps_per_epoch: int
    learning_rate: float
    """The peak of the one-cycle schedule."""
    weight_decay: float = 0.02
    orthogonal_steps: bool = False
    """Muon for the convolutions. From scratch, it needs fewer epochs than Adam."""
    notes: tuple[str, ...] = ()
    """What the user should know before the first epoch."""
    held_out_count: int = 0
    identity: str
    """A digest of the data. A checkpoint is resumed only for the same options and identity."""

    @abstractmethod
    def batches(self, random: np.random.Generator) -> Iterable[tuple[Floats, Floats]]:
        """One epoch: `steps_per_epoch` pairs of inputs and targets, drawn with `random` alone."""

    @abstractmethod
    def validate(self, predict: Predict) -> dict[str, float]:
        """Figures on held-out data, for the curves. `predict` takes any number of inputs."""

    @abstractmethod
    def export(self, folder: Path, predict: Predict) -> dict[str, Any]:
        """Write `pvc.toml` and all that it names into the empty `folder`, and return figures."""

    def call_for_pretraining(self, summary: Mapping[str, Any]) -> str | None:
        """Why `--from imagenet` is likely to do better than the run with this summary, if it is."""
        return None


class Plan(NamedTuple):
    """What tells a network from the others of a sweep."""

    architecture: str
    size: int
    pretrained: bool


class Trainer(ABC):
    """A recipe's checked data. All the jobs that it makes hold out the same images."""

    figure: ClassVar[str]
    """The key of a summary and of `pvc eval` by which networks are compared."""
    sweep_epochs: ClassVar[int] = 12
    """Enough to rank the networks. `pvc train` then gives the chosen one its full schedule."""

    @abstractmethod
    def plan(self, options: Options) -> Plan:
        """Quickly, or a refusal of the flags."""

    @abstractmethod
    def job(self, options: Options) -> Job: ...
