"""What robots share: where each one is, and where each class was last seen."""

import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import sqlalchemy as sa

from pvc_host.robot.protocol import Fleet, Header, LastSeen, Whereabouts
from pvc_host.station.name_keys import name_key
from pvc_host.station.store import catalogue
from pvc_host.station.store.database import count, put
from pvc_host.station.store.schema import classes, frames, last_seen, robots, troubles

MOST_LISTED = 1000
FORGOTTEN_FRAMES = "frames of forgotten robots"
_MOST_LABELS = 32  # of one frame
_MOST_READINGS = 8  # of a shared position, so that one robot cannot swell the others' answers


def note_seen(link: sa.Connection, robot: str, header: Header, labels: Iterable[str]) -> None:
    row = {"robot": robot, "created": time.time(), "position": header.position}
    # In one order, so that two workers cannot wait for each other's rows.
    for label in sorted(set(islice(labels, _MOST_LABELS))):
        put(link, last_seen, label, **row)


def _whereabouts(row: sa.Row[*tuple[Any, ...]]) -> dict[str, Any]:
    return {
        "robot": row.robot,
        "position": dict(islice(row.position.items(), _MOST_READINGS)),
        "age_s": round(max(time.time() - row.created, 0), 2),
    }


def classes_seen(link: sa.Connection) -> list[LastSeen]:
    """Each class under its present name, newest first. Rejected ones are left out."""
    owners = catalogue.class_ids_for_rules(link)
    rows = {row.id: row for row in link.execute(sa.select(classes))}
    seen: dict[str, LastSeen] = {}
    for row in link.execute(sa.select(last_seen).order_by(last_seen.c.created.desc())):
        owner = rows.get(owners.get(name_key(row.name)))
        if not owner or owner.state != catalogue.State.REJECTED:
            label = owner.name if owner else row.name
            seen.setdefault(name_key(label), LastSeen(label=label, **_whereabouts(row)))
    return list(seen.values())


def fleet_of(link: sa.Connection, robot: str) -> Fleet:
    query = (
        sa.select(frames.c.robot, frames.c.position, frames.c.created)
        .join_from(robots, frames, frames.c.id == robots.c.last_frame)
        .where(robots.c.id != robot)
        .order_by(frames.c.id.desc())
        .limit(MOST_LISTED)
    )
    others = [Whereabouts(**_whereabouts(row)) for row in link.execute(query)]
    return Fleet(robots=others, seen=classes_seen(link))


def forget_robot(link: sa.Connection, robot: str) -> str:
    """Take a robot off the page and out of the others' answers, until its next frame."""
    sent = link.scalar(sa.delete(robots).where(robots.c.id == robot).returning(robots.c.frames))
    count(link, FORGOTTEN_FRAMES, sent or 0)
    link.execute(sa.delete(troubles).where(troubles.c.name == robot))
    return f"remove {robot}"


def trim(link: sa.Connection) -> None:
    """Robots choose these rows' names, so their number needs a limit."""
    for table in (last_seen, troubles):
        old = sa.select(table.c.name).order_by(table.c.created.desc()).offset(MOST_LISTED)
        link.execute(sa.delete(table).where(table.c.name.in_(old)))
