"""Tries preprocessings on labelled images, to say which one the model was trained with."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Literal

import numpy as np

from pvc.calibration.pixel_scaling import as_flags, usual_preprocessings
from pvc.common.progress import progress
from pvc.data.images import class_folders, read_image
from pvc.errors import Refusal
from pvc.formats.pixel_keys import PixelKeys
from pvc.ir.graph import Array, Graph
from pvc.ir.interpreter import batch_size, run_batch
from pvc.tasks.class_names import class_key
from pvc.tasks.classify import Classify
from pvc.tasks.task import Task
from pvc.vision import Encoding, Preprocessing, Preprocessor

_MOST_IMAGES = 120
_FEWEST_IMAGES = 24
_MACS_PER_CHOICE = 1_500_000_000  # large models are tried on fewer images
_GOOD_ENOUGH = 0.8  # no other scaling is tried against a stated one that scores this
_BROKEN = 0.75  # of another choice's accuracy: even a stated preprocessing is refused below this


@dataclass(frozen=True)
class Score:
    spec: Preprocessing
    answers: Array  # the model's class for each image
    right: Array

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    def __str__(self) -> str:
        return f"{self.accuracy:.0%} right with {as_flags(self.spec)}"


def _clearly_better(challenger: Array, holder: Array) -> bool:
    """A sign test, at three deviations, over the images on which two choices differ."""
    wins, losses = int((challenger & ~holder).sum()), int((holder & ~challenger).sum())
    return wins - losses > 3 * math.sqrt(wins + losses)


class PreprocessingTrial:
    """`labels` may be empty: each folder then stands for the class that suits it best."""

    def __init__(self, graph: Graph, task: Task, labels: Sequence[str], folder: Path) -> None:
        self._graph = graph
        self._task = task if isinstance(task, Classify) else Classify()
        classes = class_folders(folder) if isinstance(task, Classify) and folder.is_dir() else {}
        indices = {class_key(label): index for index, label in enumerate(labels)}
        indices |= {label: index for index, label in enumerate(labels)}
        named = {name: indices.get(name, indices.get(class_key(name))) for name in classes}
        usable = [
            n for n, paths in classes.items() if paths and (not labels or named[n] is not None)
        ]
        if len(usable) < 2 or len(usable) > self._task.classes:
            usable = []
        self._folders = usable
        self._indices = np.array([named[name] for name in usable]) if labels else None
        macs = sum(node.op.macs(node) for node in graph.nodes) + 1
        count = min(max(_MACS_PER_CHOICE // macs, _FEWEST_IMAGES), _MOST_IMAGES)
        by_class = ([(path, n) for path in classes[name]] for n, name in enumerate(usable))
        self._images = list(islice(filter(None, chain(*zip_longest(*by_class))), count))
        self._truth = np.array([n for _, n in self._images])
        self._pictures: dict[tuple[str, str], Array] = {}

    def __len__(self) -> int:
        return len(self._images)

    @property
    def has_labels(self) -> bool:
        return self._indices is not None

    def _inputs(self, spec: Preprocessing) -> Iterator[Array]:
        source = self._graph.inputs[0]
        preprocessor = Preprocessor(spec, Encoding.of(source))
        key = spec.resize, spec.channel_order
        if key not in self._pictures:
            pictures = [preprocessor.picture(read_image(path)).values for path, _ in self._images]
            self._pictures[key] = np.stack(pictures)
        step = batch_size(self._graph)
        for start in range(0, len(self), step):
            batch = [preprocessor.encode(p) for p in self._pictures[key][start : start + step]]
            yield np.reshape(batch, (-1, *source.shape))

    def _best_indices(self, answers: Array) -> Array:
        """A class for each folder, no two the same, commonest pairs first."""
        pairs, counts = np.unique([self._truth, answers], axis=1, return_counts=True)
        indices = np.full(len(self._folders), -1)
        for folder, answer in pairs.T[np.argsort(-counts, kind="stable")]:
            if indices[folder] < 0 and answer not in indices:
                indices[folder] = answer
        return indices

    def score(self, spec: Preprocessing) -> Score:
        outputs = [run_batch(self._graph, [batch])[0] for batch in self._inputs(spec)]
        answers = self._task.probabilities(
            np.concatenate(outputs), Encoding.of(self._graph.outputs[0])
        ).argmax(axis=-1)
        indices = self._best_indices(answers) if self._indices is None else self._indices
        return Score(spec, answers, answers == indices[self._truth])

    def _scores(self, specs: Iterable[Preprocessing]) -> list[Score]:
        scores = map(self.score, progress(list(specs), "Trying preprocessings"))
        return sorted(scores, key=lambda score: -score.accuracy)

    def _better_fits(self, score: Score) -> list[Score]:
        """The other fit and the other order of channels, where they are clearly better."""
        spec = score.spec
        others = [replace(spec, resize="stretch" if spec.resize == "crop" else "crop")]
        if spec.channels == 3:
            order: Literal["rgb", "bgr"] = "bgr" if spec.channel_order == "rgb" else "rgb"
            others += [replace(each, channel_order=order) for each in (spec, *others)]
        return [
            other for other in self._scores(others) if _clearly_better(other.right, score.right)
        ]

    def ranking(self, draft: Preprocessing) -> list[Score]:
        """The usual scalings, best first. Another order or fit joins them if clearly better."""
        scores = self._scores(usual_preprocessings(draft))
        return self._better_fits(scores[0]) + scores

    def check(self, used: Score, stated: Set[str]) -> str | None:
        """Refuses labels or a preprocessing that the images show to be wrong.

        `stated` holds the preprocessing's keys that are no defaults. Where only those could be
        bettered, and the model works with them, they stand, and the doubt is returned.
        """
        indices = self._best_indices(used.answers)
        reordered = used.answers == indices[self._truth]
        if reordered.mean() > 0.6 and _clearly_better(reordered, used.right):
            placed = (n for n in np.argsort(indices) if indices[n] >= 0)
            order = ", ".join(f"{indices[n]} is {self._folders[n]!r}" for n in placed)
            raise Refusal(
                f"the labels are in the wrong order: they get {used.accuracy:.0%} of the "
                f"calibration images right, against {reordered.mean():.0%} if output {order}. "
                "Give --labels in that order, or correct the folders' names."
            )
        if not _clearly_better(np.ones_like(used.right), used.right):  # no room to be better
            return None
        is_good = used.accuracy >= _GOOD_ENOUGH
        best = next(iter(self._better_fits(used) if is_good else self.ranking(used.spec)), used)
        if not _clearly_better(best.right, used.right):
            return None
        evidence = f"the model gets {used}, but {best}"
        changed = {
            key
            for key in PixelKeys.model_fields
            if getattr(best.spec, key) != getattr(used.spec, key)
        }
        defaults = sorted(changed & {"resize", "channel_order"} - stated)
        if defaults or used.accuracy < _BROKEN * best.accuracy:
            flags = " and ".join(f"--{key.replace('_', '-')}" for key in defaults)
            advice = f"Give {flags} as in training." if flags else "Give the flags of training."
            raise Refusal(f"the preprocessing is wrong: {evidence}. {advice}")
        return f"The preprocessing seems wrong: {evidence}."
