"""The changes that people make to the classes. Each needs a transaction from `Database.editing`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pvc.errors import Refusal
from pvc.tomlfile import nearest
from pvc_host.station.name_keys import check_name, check_typed_name, name_key
from pvc_host.station.store import catalogue, history
from pvc_host.station.store.catalogue import TRASH, Sample, State
from pvc_host.station.store.history import Change, Patch
from pvc_host.station.store.rule_names import refuse_if_any, rules_naming
from pvc_host.station.store.schema import classes, samples


def class_for_folder(link: sa.Connection, name: str, sources: Iterable[str]) -> str:
    """The class that a folder teaches: the one of its name, or the one that it became."""
    key, learned = name_key(name), catalogue.sources(link)
    if key not in catalogue.class_ids(link):
        owner = catalogue.class_ids_for_rules(link).get(key)
        if owner and (present := _row(link, owner)["name"]) in map(learned.get, sources):
            return str(present)
    return check_name(name)


def learn(link: sa.Connection, examples: Mapping[str, Sequence[Sample]]) -> None:
    """Add samples to the classes of these names, and make the classes that are new.

    A file that another class has learned leaves that class.
    """
    learned, undo_patch, added = catalogue.sources(link), Patch(), []
    moved: set[str | None] = set()
    for name, own in examples.items():
        new = [one for one in own if name_key(learned.get(one.source or "", "")) != name_key(name)]
        if not new:
            continue
        moved |= {sample.source for sample in new} & learned.keys()
        class_id = catalogue.class_ids(link).get(name_key(name))
        if class_id is None:
            class_id = _create_named(link, name)
            undo_patch.drop.append(class_id)
        elif (row := _row(link, class_id))["state"] == State.PROVISIONAL:
            undo_patch.rows += history.apply(link, Patch(rows=[row | {"state": State.NAMED}])).rows
        added += [catalogue.add_sample(link, sample, class_id) for sample in new]
    if added:
        active = samples.c.class_id.in_(catalogue.class_ids(link).values())
        copies = sa.select(samples.c.id).where(samples.c.source.in_(moved), active)
        left = sorted(set(link.scalars(copies)) - set(added))
        put_back = history.apply(link, Patch(moves=[(TRASH, left)])).moves
        undo_patch.moves = [(TRASH, added), *put_back]
        history.record(link, f"learn {len(added)} images", undo_patch)


def name_cluster(link: sa.Connection, ids: Sequence[int], name: str) -> str:
    """Make unknown samples a class, or add them to the class that has the name."""
    name = check_typed_name(name)
    ids, existing = _still_unknown(link, ids), catalogue.class_ids(link).get(name_key(name))
    class_id = existing or _create_named(link, name)
    catalogue.update_samples(link, ids, class_id=class_id)
    undo_patch = Patch(moves=[(None, ids)], drop=[] if existing else [class_id])
    return history.record(link, f"name a cluster {name}", undo_patch)


def reject_cluster(link: sa.Connection, ids: Sequence[int]) -> str:
    ids = _still_unknown(link, ids)
    class_id = catalogue.create_class(link, catalogue.unused_name(link), State.REJECTED)
    catalogue.update_samples(link, ids, class_id=class_id)
    return history.record(link, "reject a cluster", Patch(moves=[(None, ids)], drop=[class_id]))


def rename(link: sa.Connection, old: str, new: str) -> str:
    row, new = _find(link, old), check_typed_name(new)
    if catalogue.class_ids(link).get(name_key(new), row["id"]) != row["id"]:
        raise Refusal(f"there is already a class {new!r}; merge {row['name']!r} into it instead")
    _check_name_is_free(link, new, row["id"])
    patch = Patch(rows=[row | {"name": new, "state": State.NAMED}])
    return _make(link, f"rename {row['name']} to {new}", patch)


def merge(link: sa.Connection, name: str, into: str) -> str:
    row, target = _find(link, name), _find(link, into)
    if row == target:
        raise Refusal(f"{row['name']!r} cannot be merged into itself")
    own_rules, target_rules = rules_naming(link, row["id"]), rules_naming(link, target["id"])
    if own_rules and target_rules:
        problem = f"tells {row['name']!r} from {target['name']!r}, and could not after a merge"
        refuse_if_any(own_rules ^ target_rules, problem)
    owners = catalogue.class_ids_for_rules(link)
    patch = Patch(
        rows=[target | {"state": State.NAMED}] if row["state"] == State.NAMED else [],
        moves=[(target["id"], catalogue.members(link, row["id"]))],
        names={key: target["id"] for key, owner in owners.items() if owner == row["id"]},
        drop=[row["id"]],
    )
    return _make(link, f"merge {row['name']} into {target['name']}", patch)


def reject(link: sa.Connection, name: str) -> str:
    row = _find(link, name)
    rejected = row | {"state": State.REJECTED, "rejected_after": catalogue.newest_sample(link)}
    return _make(link, f"reject {row['name']}", Patch(rows=[rejected]))


def restore(link: sa.Connection, name: str) -> str:
    """Take back the rejection of the newest class that has this name."""
    rejected = sa.select(classes).where(classes.c.state == State.REJECTED, classes.c.id != TRASH)
    rows = {name_key(row.name): row._asdict() for row in link.execute(rejected.order_by("id"))}
    if not (row := rows.get(name_key(name))):
        raise Refusal(f"there is no rejected class {name!r}")
    if name_key(name) in catalogue.class_ids(link):
        raise Refusal(f"another class is now called {name!r}; rename that one first")
    _check_name_is_free(link, name, row["id"])
    state = State.PROVISIONAL if re.fullmatch(r"object-\d+", row["name"]) else State.NAMED
    patch = Patch(rows=[row | {"state": state, "rejected_after": None}])
    return _make(link, f"restore {row['name']}", patch)


def undo(link: sa.Connection, expected: int | None = None) -> str:
    """Take back the last change, provided that it is the `expected` one."""
    return _reverse(link, "undo", history.next_change(link, undone=False), expected)


def redo(link: sa.Connection, expected: int | None = None) -> str:
    """Make the change that was last undone again, provided that it is the `expected` one."""
    return _reverse(link, "redo", history.next_change(link, undone=True), expected)


def _reverse(link: sa.Connection, verb: str, change: Change | None, expected: int | None) -> str:
    if change is None:
        raise Refusal(f"there is nothing to {verb}")
    if expected not in (None, change.id):
        raise Refusal(f"the change to {verb} is now another one: {change.description}")
    for name, owner in catalogue.class_ids_for_rules(link).items():
        if owner in change.patch.drop and change.patch.names.get(name) is None:
            problem = f"names {name!r}, and this would remove that class"
            refuse_if_any(rules_naming(link, owner, name), problem)
    return history.reverse(link, change)


def _make(link: sa.Connection, description: str, patch: Patch) -> str:
    return history.record(link, description, history.apply(link, patch))


def _row(link: sa.Connection, class_id: int) -> dict[str, Any]:
    return link.execute(sa.select(classes).where(classes.c.id == class_id)).one()._asdict()


def _find(link: sa.Connection, name: str) -> dict[str, Any]:
    known = catalogue.class_ids(link)
    if name_key(name) not in known:
        hint = nearest(name, known) if known else "none has been learned"
        raise Refusal(f"there is no class {name!r}; {hint}")
    return _row(link, known[name_key(name)])


def _create_named(link: sa.Connection, name: str) -> int:
    _check_name_is_free(link, name, None)
    return catalogue.create_class(link, check_name(name), State.NAMED)


def _check_name_is_free(link: sa.Connection, name: str, taker: int | None) -> None:
    """A rule that uses a class's former name would lose that class if another took the name."""
    owner = catalogue.class_ids_for_rules(link).get(name_key(name))
    if owner and owner != taker and (row := _row(link, owner))["state"] != State.REJECTED:
        problem = f"still says {name!r} for the class {row['name']!r}"
        refuse_if_any(rules_naming(link, owner, name_key(name)), problem)


def _still_unknown(link: sa.Connection, ids: Sequence[int]) -> list[int]:
    if still := sorted(set(catalogue.members(link, None)).intersection(ids)):
        return still
    raise Refusal("these objects are no longer unknown; look among the classes")
