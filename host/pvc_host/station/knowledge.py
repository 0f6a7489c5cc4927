"""The classes as they stood at one moment, ready to recognise objects."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self, TypeVar

import numpy as np
import sqlalchemy as sa

from pvc_host.station.clusters import max_distance_for
from pvc_host.station.name_keys import UNKNOWN, name_key
from pvc_host.station.recogniser import RECOGNISERS, Features, Labels, Recogniser
from pvc_host.station.rules import Identity
from pvc_host.station.store import catalogue
from pvc_host.station.store.catalogue import ObjectClass, State
from pvc_host.station.store.database import counter, setting
from pvc_host.station.store.schema import images, samples

MOST_SAMPLES_USED = 200  # of each class
Item = TypeVar("Item")


def _is_known(entry: ObjectClass) -> bool:
    return entry.state == State.NAMED and name_key(entry.name) != UNKNOWN


def _cut_of(row: sa.Row[Any]) -> bytes:
    return bytes(row.cut_features or row.features)


@dataclass(frozen=True)
class _TrainingSet:
    rows: dict[int, list[sa.Row[Any]]]  # the samples of each class, by its ID

    @cached_property
    def class_ids(self) -> list[int]:
        return list(self.rows)

    def labels(self) -> Labels:
        return np.repeat(np.arange(len(self.rows)), [len(own) for own in self.rows.values()] or 0)

    def features(self, *, whole: bool = False) -> Features:
        rows = [row for own in self.rows.values() for row in own]
        return catalogue.unpack([row.features if whole else _cut_of(row) for row in rows])


class Knowledge:
    """Whole images are compared with whole ones, and cut-out objects with cut-out ones."""

    def __init__(self, link: sa.Connection) -> None:
        self.version = counter(link, catalogue.VERSION)
        self._fit = RECOGNISERS[setting(link, "recogniser") or "ridge"]
        self._classes = {entry.id: entry for entry in catalogue.list_classes(link)}
        # PostgreSQL shows this query any class that was made since the last one.
        named = catalogue.class_ids_for_rules(link).items()
        self._ids_by_name = {name: owner for name, owner in named if owner in self._classes}
        query = sa.select(
            samples.c.class_id, samples.c.id, samples.c.features, samples.c.cut_features
        )
        query = query.where(samples.c.class_id.in_(self._classes)).order_by("class_id", "id")
        self._samples: dict[int, list[sa.Row[Any]]] = {}
        self._newest: dict[int, int] = {}
        for class_id, grouped in groupby(link.execute(query), key=lambda row: row.class_id):
            rows = list(grouped)
            self._samples[class_id] = subsample(rows, MOST_SAMPLES_USED)
            self._newest[class_id] = rows[-1].id
        pictured = sa.select(samples.c.class_id).join_from(samples, images).distinct()
        self._unpictured = self._newest.copy()
        for class_id in link.scalars(pictured):
            self._unpictured.pop(class_id, None)

    def sample_to_picture(self, entry: ObjectClass) -> int | None:
        """Once for each class that has no picture left, a sample to hang a new one on."""
        return self._unpictured.pop(entry.id, None)

    def match(
        self, features: Features, *, whole: bool = False, leeway: float = 0
    ) -> list[tuple[ObjectClass | None, float]]:
        """For each row, the class that accepts it, if any, and its margin, plus `leeway`."""
        if not self._samples:
            return [(None, -1.0)] * len(features)
        return self._best(self._whole if whole else self._cut, self._training, features, leeway)

    def identity(self, match: ObjectClass | None) -> Identity:
        return self._identities[match.id] if match else Identity()

    def identity_of_label(self, label: str) -> Identity:
        """What a robot's on-board label stands for. A person named it, even if no class has it."""
        key = name_key(label)
        if key in self._ids_by_name:
            return self._identities[self._ids_by_name[key]]
        return Identity(frozenset([key]), known=key != UNKNOWN)

    @property
    def names_for_rules(self) -> Container[str]:
        """The present and former names of all classes, by `name_key`."""
        return self._ids_by_name

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self._classes.values() if entry.state != State.REJECTED]

    def prepared(self) -> Self:
        """Fit now, and not when the first frame is waiting."""
        if self._samples:
            _ = self._whole, self._cut
        return self

    @cached_property
    def max_distance(self) -> float:
        rows = self._training.features() if self._samples else np.empty((0, 0), np.float32)
        return max_distance_for(rows, self._training.labels())

    def _best(
        self, recogniser: Recogniser, training: _TrainingSet, features: Features, leeway: float = 0
    ) -> list[tuple[ObjectClass | None, float]]:
        margins = recogniser.margins(features) + leeway
        best = [self._classes[training.class_ids[label]] for label in margins.argmax(axis=1)]
        pairs = zip(best, margins.max(axis=1).tolist(), strict=True)
        return [(entry if margin > 0 else None, margin) for entry, margin in pairs]

    @cached_property
    def _claims(self) -> dict[int, int]:
        """Samples of provisional and rejected classes that show a named class, with its ID.

        Two classes of one object share its score, so that neither reaches the threshold. The named
        one wins, unless a person rejected the other since the named one was last taught.
        """
        named = {
            class_id: rows
            for class_id, rows in self._samples.items()
            if self._classes[class_id].state == State.NAMED
        }
        last_taught = max((self._newest[class_id] for class_id in named), default=0)
        rivals = [
            row
            for class_id, rows in self._samples.items()
            if class_id not in named and (self._classes[class_id].rejected_after or 0) < last_taught
            for row in rows
        ]
        if not rivals:
            return {}
        training = _TrainingSet(named)
        recogniser = self._fit(training.features(), training.labels())
        matches = self._best(
            recogniser, training, catalogue.unpack([_cut_of(row) for row in rivals])
        )
        return {
            row.id: match.id
            for row, (match, _) in zip(rivals, matches, strict=True)
            if match and self._newest[match.id] > (self._classes[row.class_id].rejected_after or 0)
        }

    @cached_property
    def _successors(self) -> dict[int, int]:
        """The classes that have been learned again, each with the named class that replaces it."""
        successors = {}
        for class_id, rows in self._samples.items():
            votes = Counter(self._claims[row.id] for row in rows if row.id in self._claims)
            if votes.total() > len(rows) / 2:
                successors[class_id] = votes.most_common(1)[0][0]
        return successors

    @cached_property
    def _training(self) -> _TrainingSet:
        return _TrainingSet(
            {
                class_id: [row for row in rows if row.id not in self._claims]
                for class_id, rows in self._samples.items()
                if class_id not in self._successors
            }
        )

    @cached_property
    def _identities(self) -> dict[int, Identity]:
        heirs = {class_id: self._successors.get(class_id, class_id) for class_id in self._classes}
        names: dict[int, set[str]] = {class_id: set() for class_id in self._classes}
        for name, class_id in self._ids_by_name.items():
            names[heirs[class_id]].add(name)
        return {
            class_id: Identity(frozenset(names[heir]), _is_known(self._classes[heir]))
            for class_id, heir in heirs.items()
        }

    @cached_property
    def _whole(self) -> Recogniser:
        return self._fit(self._training.features(whole=True), self._training.labels())

    @cached_property
    def _cut(self) -> Recogniser:
        if all(
            _cut_of(row) == row.features for rows in self._training.rows.values() for row in rows
        ):
            return self._whole
        return self._fit(self._training.features(), self._training.labels())


def subsample(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
