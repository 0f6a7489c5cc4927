"""The classes and their samples, and the changes that people make to them and can undo.

Each function that writes needs a transaction from `Database.editing`.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from pvc.errors import Refusal
from pvc.tomlfile import nearest
from pvc_host.station.names import check_name, name_key
from pvc_host.station.pictures import Picture
from pvc_host.station.store.database import count, counter
from pvc_host.station.store.tables import changes, classes, images, samples

MAX_CLASSES = 500
VERSION = "catalogue version"
_UNDO_DEPTH = 200


class State(StrEnum):
    NAMED = "named"
    PROVISIONAL = "provisional"
    REJECTED = "rejected"  # still matched, so that it is not learned again, but never named


@dataclass(frozen=True)
class Class:
    id: int
    name: str
    state: str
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


def update_samples(link: sa.Connection, ids: Iterable[int], **values: object) -> None:
    _for_each(link, sa.update(samples).values(values), ids)


def delete_samples(link: sa.Connection, ids: Iterable[int]) -> None:
    _for_each(link, sa.delete(samples), ids)


def _for_each(link: sa.Connection, statement: sa.Update | sa.Delete, ids: Iterable[int]) -> None:
    if rows := [{"sample": int(sample)} for sample in ids]:
        link.execute(statement.where(samples.c.id == sa.bindparam("sample")), rows)


def list_classes(link: sa.Connection) -> list[Class]:
    size = sa.select(sa.func.count()).where(samples.c.class_id == classes.c.id).scalar_subquery()
    return [Class(*row) for row in link.execute(sa.select(classes, size).order_by(classes.c.id))]


def class_ids(link: sa.Connection) -> dict[str, int]:
    """The classes that are not rejected, by `name_key`."""
    rows = link.execute(sa.select(classes).where(classes.c.state != State.REJECTED))
    return {name_key(row.name): row.id for row in rows}


def sources(link: sa.Connection) -> dict[str, str]:
    """Each file that has been learned, and its class's name."""
    query = sa.select(samples.c.source, classes.c.name).join_from(samples, classes)
    live = query.where(samples.c.source.is_not(None), classes.c.state != State.REJECTED)
    return dict(link.execute(live).all())


def _find(link: sa.Connection, name: str) -> dict[str, Any]:
    known = class_ids(link)
    if name_key(name) not in known:
        hint = nearest(name, known) if known else "none has been learned"
        raise Refusal(f"there is no class {name!r}; {hint}")
    row = link.execute(sa.select(classes).where(classes.c.id == known[name_key(name)])).one()
    return row._asdict()


def _members(link: sa.Connection, class_id: int) -> list[int]:
    return list(link.scalars(sa.select(samples.c.id).where(samples.c.class_id == class_id)))


def check_room(link: sa.Connection, more: int) -> None:
    if (link.scalar(sa.select(sa.func.count(classes.c.id))) or 0) + more > MAX_CLASSES:
        raise Refusal(f"a station holds at most {MAX_CLASSES} classes; merge some")


def _create(link: sa.Connection, name: str, state: State) -> int:
    check_room(link, 1)
    row = {"name": check_name(name), "state": state}
    created: int = link.execute(sa.insert(classes).returning(classes.c.id), row).scalar_one()
    return created


def _unused_name(link: sa.Connection) -> str:
    taken = class_ids(link)
    while True:
        count(link, "provisional names")
        if (name := f"object-{counter(link, 'provisional names')}") not in taken:
            return name


def _record(link: sa.Connection, description: str, **undo: object) -> str:
    """`undo` has rows of classes to `restore`, samples to `move` or `forget`, classes to `drop`."""
    link.execute(sa.insert(changes), {"description": description, "undo": undo})
    kept = sa.select(changes.c.id).order_by(changes.c.id.desc()).limit(_UNDO_DEPTH)
    link.execute(sa.delete(changes).where(changes.c.id.not_in(kept)))
    count(link, VERSION)
    return description


def learn(link: sa.Connection, examples: Mapping[str, Sequence[Sample]]) -> None:
    """Add samples to the classes of these names, and make the classes that are new."""
    known, learned, created, added = class_ids(link), sources(link), [], []
    for name, own in examples.items():
        for sample in own:
            if sample.source in learned:
                continue
            if name_key(name) not in known:
                known[name_key(name)] = _create(link, name, State.NAMED)
                created.append(known[name_key(name)])
            added.append(add_sample(link, sample, known[name_key(name)]))
    if added:
        _record(link, f"learn {len(added)} images", forget=added, drop=created)


def promote(link: sa.Connection, unknown: Iterable[int]) -> str:
    """Make unknown samples a provisional class. No person did it, so it is not there to undo."""
    name = _unused_name(link)
    update_samples(link, unknown, class_id=_create(link, name, State.PROVISIONAL))
    count(link, VERSION)
    return name


def _still_unknown(link: sa.Connection, ids: Sequence[int]) -> list[int]:
    unknown = set(link.scalars(sa.select(samples.c.id).where(samples.c.class_id.is_(None))))
    if still := sorted(unknown.intersection(ids)):
        return still
    raise Refusal("these objects are no longer unknown; look among the classes")


def name_cluster(link: sa.Connection, ids: Sequence[int], name: str) -> str:
    """Make unknown samples a class, or add them to the class that has the name."""
    ids, existing = _still_unknown(link, ids), class_ids(link).get(name_key(name))
    class_id = existing or _create(link, name, State.NAMED)
    update_samples(link, ids, class_id=class_id)
    created = [] if existing else [class_id]
    return _record(link, f"name a cluster {check_name(name)}", move=[None, ids], drop=created)


def reject_cluster(link: sa.Connection, ids: Sequence[int]) -> str:
    ids, class_id = _still_unknown(link, ids), _create(link, _unused_name(link), State.REJECTED)
    update_samples(link, ids, class_id=class_id)
    return _record(link, "reject a cluster", move=[None, ids], drop=[class_id])


def _alter(link: sa.Connection, row: Mapping[str, Any], **values: object) -> None:
    link.execute(sa.update(classes).where(classes.c.id == row["id"]).values(values))


def rename(link: sa.Connection, old: str, new: str) -> str:
    row, new = _find(link, old), check_name(new)
    if class_ids(link).get(name_key(new), row["id"]) != row["id"]:
        raise Refusal(f"there is already a class {new!r}; merge {row['name']!r} into it instead")
    _alter(link, row, name=new, state=State.NAMED)
    return _record(link, f"rename {row['name']} to {new}", restore=row)


def merge(link: sa.Connection, name: str, into: str) -> str:
    row, target = _find(link, name), _find(link, into)
    if row == target:
        raise Refusal(f"{row['name']!r} cannot be merged into itself")
    moved = _members(link, row["id"])
    update_samples(link, moved, class_id=target["id"])
    link.execute(sa.delete(classes).where(classes.c.id == row["id"]))
    description = f"merge {row['name']} into {target['name']}"
    return _record(link, description, restore=row, move=[row["id"], moved])


def reject(link: sa.Connection, name: str) -> str:
    row = _find(link, name)
    _alter(link, row, state=State.REJECTED)
    return _record(link, f"reject {row['name']}", restore=row)


def last_change(link: sa.Connection) -> sa.Row[Any] | None:
    return link.execute(sa.select(changes).order_by(changes.c.id.desc()).limit(1)).first()


def undo(link: sa.Connection, expected: int | None = None) -> str:
    """Take back the last change, provided that it is the `expected` one."""
    change = last_change(link)
    if change is None:
        raise Refusal("there is nothing to undo")
    if expected not in (None, change.id):
        raise Refusal(f"the last change is now another one: {change.description}")
    if row := change.undo.get("restore"):
        if class_ids(link).get(name_key(row["name"]), row["id"]) != row["id"]:
            row["name"] = _unused_name(link)  # the station has since given that name away
        if not link.execute(sa.update(classes).where(classes.c.id == row["id"]), row).rowcount:
            link.execute(sa.insert(classes), row)
    class_id, moved = change.undo.get("move", (None, []))
    update_samples(link, moved, class_id=class_id)
    delete_samples(link, change.undo.get("forget", []))
    for dropped in change.undo.get("drop", []):
        link.execute(sa.delete(classes).where(classes.c.id == dropped))
    link.execute(sa.delete(changes).where(changes.c.id == change.id))
    count(link, VERSION)
    return str(change.description)
