"""Undo and redo. A change is a patch, and applying a patch gives the one that reverses it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from pvc_host.station.name_keys import name_key
from pvc_host.station.store import catalogue
from pvc_host.station.store.catalogue import TRASH, State
from pvc_host.station.store.database import count, put
from pvc_host.station.store.schema import changes, classes, former_names, samples

_UNDO_DEPTH = 200


class Patch(BaseModel):
    rows: list[dict[str, Any]] = []  # of classes, to add or replace
    moves: list[tuple[int | None, list[int]]] = []  # a class or None for unknown, and its samples
    names: dict[str, int | None] = {}  # former names, each with its class or None to forget it
    drop: list[int] = []  # classes to delete


@dataclass(frozen=True)
class Change:
    id: int
    description: str
    patch: Patch


def record(link: sa.Connection, description: str, undo: Patch) -> str:
    """Add a change that has just been made. Those that were undone can then not be redone."""
    link.execute(sa.delete(changes).where(changes.c.undone))
    link.execute(sa.insert(changes), {"description": description, "patch": undo.model_dump()})
    kept = sa.select(changes.c.id).order_by(changes.c.id.desc()).limit(_UNDO_DEPTH)
    link.execute(sa.delete(changes).where(changes.c.id.not_in(kept)))
    patches = map(Patch.model_validate, link.scalars(sa.select(changes.c.patch)).all())
    moves = (move for patch in patches for move in patch.moves)
    wanted = {sample for owner, ids in moves if owner != TRASH for sample in ids}
    catalogue.delete_samples(link, set(catalogue.members(link, TRASH)) - wanted)
    count(link, catalogue.VERSION)
    return description


def next_change(link: sa.Connection, *, undone: bool) -> Change | None:
    """The change that `redo` would make, or else the one that `undo` would take back."""
    order = changes.c.id if undone else changes.c.id.desc()
    query = sa.select(changes).where(changes.c.undone == undone).order_by(order).limit(1)
    row = link.execute(query).first()
    return Change(row.id, row.description, Patch.model_validate(row.patch)) if row else None


def reverse(link: sa.Connection, change: Change) -> str:
    """Undo a change, or redo one that was undone."""
    values = {"patch": apply(link, change.patch).model_dump(), "undone": ~changes.c.undone}
    link.execute(sa.update(changes).where(changes.c.id == change.id).values(values))
    count(link, catalogue.VERSION)
    return change.description


def apply(link: sa.Connection, patch: Patch) -> Patch:
    """Return the patch that reverses this one. The station may have learned since it was made."""
    before = {row.id: row._asdict() for row in link.execute(sa.select(classes))}
    written = [row["id"] for row in patch.rows]
    existing = (before.keys() | written) - set(patch.drop)
    owners: dict[str, int] = dict(link.execute(sa.select(former_names)).all())
    reverse_patch = Patch(
        rows=[before[class_id] for class_id in written + patch.drop if class_id in before],
        names={name: owners.get(name) for name in patch.names},
        drop=[class_id for class_id in written if class_id not in before],
    )
    for row in patch.rows:
        _write_class(link, row, before.get(row["id"]))
    for name, owner in patch.names.items():
        link.execute(sa.delete(former_names).where(former_names.c.name == name))
        if owner in existing:
            put(link, former_names, name, class_id=owner)
    targets = {
        sample: owner if owner in existing else None for owner, ids in patch.moves for sample in ids
    }
    for class_id in patch.drop:  # what the station has added to it since is unknown again
        targets = dict.fromkeys(catalogue.members(link, class_id)) | targets
    reverse_patch.moves = _move(link, targets)
    emptied = sa.and_(
        classes.c.state == State.PROVISIONAL,
        classes.c.id.in_([owner for owner, _ in reverse_patch.moves]),
        ~sa.exists().where(samples.c.class_id == classes.c.id),
    )
    link.execute(sa.delete(classes).where(classes.c.id.in_(patch.drop) | emptied))
    return reverse_patch


def _write_class(link: sa.Connection, row: dict[str, Any], old: dict[str, Any] | None) -> None:
    if catalogue.class_ids(link).get(name_key(row["name"]), row["id"]) != row["id"]:
        row = row | {"name": catalogue.unused_name(link)}  # the station has given that name away
    if old is None:
        link.execute(sa.insert(classes), row)
    else:
        link.execute(sa.update(classes).where(classes.c.id == row["id"]).values(row))
        put(link, former_names, name_key(old["name"]), class_id=row["id"])


def _move(
    link: sa.Connection, targets: dict[int, int | None]
) -> list[tuple[int | None, list[int]]]:
    """Put each sample in its target class, and return the moves that put them back."""
    if not targets:
        return []
    owners = link.execute(sa.select(samples.c.id, samples.c.class_id))
    back = _by_class((sample, owner) for sample, owner in owners if sample in targets)
    for owner, ids in _by_class(targets.items()):
        catalogue.update_samples(link, ids, class_id=owner)
    return back


def _by_class(pairs: Iterable[tuple[int, int | None]]) -> list[tuple[int | None, list[int]]]:
    grouped = defaultdict(list)
    for sample, owner in pairs:
        grouped[owner].append(sample)
    return list(grouped.items())
