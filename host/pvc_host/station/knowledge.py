"""The classes as they stood at one moment, ready to recognise objects."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Self, TypeVar

import numpy as np
import sqlalchemy as sa

from pvc_host.station.clusters import reach_of
from pvc_host.station.recogniser import RECOGNISERS, Features, Recogniser
from pvc_host.station.store import catalogue
from pvc_host.station.store.catalogue import Class
from pvc_host.station.store.database import counter, setting
from pvc_host.station.store.tables import samples

MOST_SAMPLES_USED = 200  # of each class
Item = TypeVar("Item")


class Knowledge:
    """Whole images are compared with whole ones, and cut-out objects with cut-out ones."""

    def __init__(self, link: sa.Connection) -> None:
        self.version = counter(link, catalogue.VERSION)
        self._fit = RECOGNISERS[setting(link, "recogniser") or "ridge"]
        listed = {entry.id: entry for entry in catalogue.list_classes(link)}
        query = sa.select(samples.c.class_id, samples.c.features, samples.c.cut_features)
        query = query.where(samples.c.class_id.in_(listed)).order_by("class_id", samples.c.id)
        grouped = groupby(link.execute(query), key=lambda row: row.class_id)
        used = {class_id: evenly(list(rows), MOST_SAMPLES_USED) for class_id, rows in grouped}
        self.classes: list[Class] = [listed[class_id] for class_id in used]
        self._labels = np.repeat(np.arange(len(used)), [len(rows) for rows in used.values()] or 0)
        self._whole_rows = [row.features for rows in used.values() for row in rows]
        self._cut_rows = [
            row.cut_features or row.features for rows in used.values() for row in rows
        ]

    def match(self, features: Features, *, whole: bool = False) -> list[tuple[Class | None, float]]:
        """For each row, the class that accepts it, if any, and the best class's margin."""
        if not self.classes:
            return [(None, -1.0)] * len(features)
        margins = (self._whole if whole else self._cut).margins(features)
        best = zip(margins.argmax(axis=1), margins.max(axis=1).tolist(), strict=True)
        return [(self.classes[label] if margin > 0 else None, margin) for label, margin in best]

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes if entry.state != catalogue.State.REJECTED]

    def prepared(self) -> Self:
        """Fit now, and not when the first frame is waiting."""
        if self.classes:
            _ = self._whole, self._cut
        return self

    @cached_property
    def reach(self) -> float:
        rows = catalogue.unpack(self._cut_rows) if self.classes else np.empty((0, 0), np.float32)
        return reach_of(rows, self._labels)

    @cached_property
    def _whole(self) -> Recogniser:
        return self._fit(catalogue.unpack(self._whole_rows), self._labels)

    @cached_property
    def _cut(self) -> Recogniser:
        if self._cut_rows == self._whole_rows:
            return self._whole
        return self._fit(catalogue.unpack(self._cut_rows), self._labels)


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
