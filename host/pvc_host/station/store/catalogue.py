"""The classes and their samples.

Each function that writes needs a transaction from `Database.editing`.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from pvc.errors import Refusal
from pvc_host.station.name_keys import name_key
from pvc_host.station.pictures import Picture
from pvc_host.station.store.database import count, counter
from pvc_host.station.store.schema import classes, former_names, images, samples

MAX_CLASSES = 500
VERSION = "catalogue version"
TRASH = 0  # the ID of a hidden class, which keeps the samples that undo or redo may bring back


class State(StrEnum):
    NAMED = "named"  # by a person
    PROVISIONAL = "provisional"  # learned by the station, and still unknown to the rules
    REJECTED = "rejected"  # still matched, so that it is not learned again, but never named


_ACTIVE = classes.c.state.in_([State.NAMED, State.PROVISIONAL])


@dataclass(frozen=True)
class ObjectClass:
    id: int
    name: str
    state: str
    rejected_after: int | None
    samples: int


@dataclass(frozen=True)
class Sample:
    features: NDArray[np.float32]
    picture: Picture | None = None
    cut_features: NDArray[np.float32] | None = None
    source: str | None = None
    sketch: bytes | None = None


def pack(features: NDArray[np.float32]) -> bytes:
    return features.astype("<f4").tobytes()


def unpack(rows: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)


def add_picture(link: sa.Connection, picture: Picture, **owner: int) -> None:
    row = vars(picture) | owner | {"size": len(picture.jpeg), "created": time.time()}
    link.execute(sa.insert(images), row)


def add_sample(link: sa.Connection, sample: Sample, class_id: int | None = None) -> int:
    row = {
        "class_id": class_id,
        "source": sample.source,
        "features": pack(sample.features),
        "cut_features": None if sample.cut_features is None else pack(sample.cut_features),
        "sketch": sample.sketch,
        "created": time.time(),
    }
    added: int = link.execute(sa.insert(samples).returning(samples.c.id), row).scalar_one()
    if sample.picture:
        add_picture(link, sample.picture, sample_id=added)
    return added


def add_portraits(link: sa.Connection, pictures: Mapping[int, Picture]) -> None:
    """Give a picture to each of these samples that is still there."""
    for sample in link.scalars(sa.select(samples.c.id).where(samples.c.id.in_(pictures))).all():
        add_picture(link, pictures[sample], sample_id=sample)


def update_samples(link: sa.Connection, ids: Iterable[int], **values: object) -> None:
    _for_each(link, sa.update(samples).values(values), ids)


def delete_samples(link: sa.Connection, ids: Iterable[int]) -> None:
    _for_each(link, sa.delete(samples), ids)


def _for_each(link: sa.Connection, statement: sa.Update | sa.Delete, ids: Iterable[int]) -> None:
    if rows := [{"sample": int(sample)} for sample in ids]:
        link.execute(statement.where(samples.c.id == sa.bindparam("sample")), rows)


def list_classes(link: sa.Connection) -> list[ObjectClass]:
    size = sa.select(sa.func.count()).where(samples.c.class_id == classes.c.id).scalar_subquery()
    query = sa.select(classes, size).where(classes.c.id != TRASH).order_by(classes.c.id)
    return [ObjectClass(*row) for row in link.execute(query)]


def class_ids(link: sa.Connection) -> dict[str, int]:
    """The classes that are not rejected, by `name_key`."""
    return {name_key(row.name): row.id for row in link.execute(sa.select(classes).where(_ACTIVE))}


def class_ids_for_rules(link: sa.Connection) -> dict[str, int]:
    """The class that each name means in a rule: the one that has the name, or had it last."""
    return dict(link.execute(sa.select(former_names)).all()) | class_ids(link)


def sources(link: sa.Connection) -> dict[str, str]:
    """Each file that has been learned, and its class's name."""
    query = sa.select(samples.c.source, classes.c.name).join_from(samples, classes)
    return dict(link.execute(query.where(samples.c.source.is_not(None), _ACTIVE)).all())


def members(link: sa.Connection, class_id: int | None) -> list[int]:
    """The IDs of a class's samples, or of the unknown ones."""
    return list(link.scalars(sa.select(samples.c.id).where(samples.c.class_id == class_id)))


def room(link: sa.Connection) -> int:
    """How many more classes the station can hold."""
    query = sa.select(sa.func.count()).where(classes.c.id != TRASH)
    return MAX_CLASSES - link.execute(query).scalar_one()


def check_room(link: sa.Connection, more: int) -> None:
    if more > max(room(link), 0):
        raise Refusal(f"a station holds at most {MAX_CLASSES} classes; merge some")


def create_class(link: sa.Connection, name: str, state: State) -> int:
    check_room(link, 1)
    rejected_after = newest_sample(link) if state == State.REJECTED else None
    row = {"name": name, "state": state, "rejected_after": rejected_after}
    created: int = link.execute(sa.insert(classes).returning(classes.c.id), row).scalar_one()
    return created


def newest_sample(link: sa.Connection) -> int:
    return link.scalar(sa.select(sa.func.max(samples.c.id))) or 0


def unused_name(link: sa.Connection) -> str:
    taken = class_ids_for_rules(link)
    while True:
        count(link, "provisional names")
        if (name := f"object-{counter(link, 'provisional names')}") not in taken:
            return name


def promote(link: sa.Connection, unknown: Iterable[int]) -> str:
    """Make unknown samples a provisional class. No person did it, so it is not there to undo."""
    name = unused_name(link)
    update_samples(link, unknown, class_id=create_class(link, name, State.PROVISIONAL))
    count(link, VERSION)
    return name
