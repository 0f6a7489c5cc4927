"""The station at a glance, for its page and for `pvc station status`."""

import time
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from pvc_host.robot.protocol import Status
from pvc_host.station.rules import GONE_SECONDS
from pvc_host.station.store import catalogue, history, rule_names, whereabouts
from pvc_host.station.store.database import counter
from pvc_host.station.store.schema import frames, images, robots, samples, troubles

HEARTBEAT = "last heartbeat"  # the time at which a worker last showed that it takes frames
_PICTURES = 6
_MOST_CLUSTERS = 60
_NEVER_ANSWERED: dict[str, Any] = {
    **dict.fromkeys(["created", "action", "reason", "rule", "picture"]),
    "frames": 0,
    "heard": 0,
    "position": {},
    "sensors": {},
    "seen": [],
    "objects": [],
}


def overview(link: sa.Connection) -> dict[str, Any]:
    """A picture is given as its `id` in the table of images."""
    now, listed = time.time(), _classes(link)
    stored = int(link.scalar(sa.select(sa.func.sum(robots.c.frames))) or 0)
    return {
        "now": now,
        "working": now - counter(link, HEARTBEAT) < GONE_SECONDS,
        "counts": {
            "stored": stored + counter(link, whereabouts.FORGOTTEN_FRAMES),
            **{status.value: counter(link, status) for status in (Status.REFUSED, Status.EXPIRED)},
        },
        "robots": _robots(link, now),
        "rules": rule_names.shown(link),
        "last_seen": [entry.model_dump() for entry in whereabouts.classes_seen(link)],
        "classes": [entry for entry in listed if entry["state"] != catalogue.State.REJECTED],
        "rejected": [entry for entry in listed if entry["state"] == catalogue.State.REJECTED],
        "clusters": _clusters(link),
        "last_change": _change(history.next_change(link, undone=False)),
        "undone_change": _change(history.next_change(link, undone=True)),
    }


def _change(change: history.Change | None) -> dict[str, Any] | None:
    if change is None:
        return None
    removed = sum(len(ids) for owner, ids in change.patch.moves if owner == catalogue.TRASH)
    return {"id": change.id, "description": change.description, "images_removed": removed}


def _robots(link: sa.Connection, now: float) -> list[dict[str, Any]]:
    pictured = frames.alias()
    query = (
        sa.select(robots.c.id, robots.c.frames)
        .add_columns(frames.c.created, frames.c.position, frames.c.sensors, frames.c.seen)
        .add_columns(frames.c.answer, pictured.c.answer.label("pictured"))
        .add_columns(pictured.c.created.label("picture_created"))
        .add_columns(images.c.id.label("picture"), images.c.width, images.c.height)
        .join_from(robots, frames, frames.c.id == robots.c.last_frame)
        .outerjoin(pictured, pictured.c.id == robots.c.last_pictured)
        .outerjoin(images, images.c.frame_id == pictured.c.id)
        .order_by(frames.c.id.desc())
        .limit(whereabouts.MOST_LISTED)
    )
    listed = {row.id: row._asdict() for row in link.execute(query)}
    for robot in listed.values():
        answer = robot.pop("answer")
        robot |= {key: answer.get(key) for key in ("action", "reason", "rule")}
        robot["objects"] = (robot.pop("pictured") or {}).get("objects", [])
        robot |= {"heard": robot["created"], "trouble": None}
    for trouble in link.execute(sa.select(troubles)):
        robot = listed.setdefault(trouble.name, {"id": trouble.name, **_NEVER_ANSWERED})
        if trouble.created > robot["heard"] - GONE_SECONDS:
            robot |= {"heard": max(robot["heard"], trouble.created), "trouble": trouble.reason}
    for robot in listed.values():
        robot["gone"] = now - robot["heard"] > GONE_SECONDS
    return sorted(listed.values(), key=lambda robot: robot["id"])


def _classes(link: sa.Connection) -> list[dict[str, Any]]:
    place = (
        sa.func.row_number()
        .over(partition_by=samples.c.class_id, order_by=images.c.id)
        .label("place")
    )
    ranked = sa.select(samples.c.class_id, images.c.id, place).join_from(samples, images).subquery()
    pictures: dict[int, list[int]] = {}
    for row in link.execute(sa.select(ranked).where(ranked.c.place <= _PICTURES)):
        pictures.setdefault(row.class_id, []).append(row.id)
    oldest = sa.select(samples.c.class_id, sa.func.min(samples.c.id)).group_by(samples.c.class_id)
    first = dict(link.execute(oldest).all())
    return [
        {"id": entry.id, "name": entry.name, "state": entry.state, "samples": entry.samples}
        | {"pictures": pictures.get(entry.id, []), "first_sample": first.get(entry.id)}
        for entry in catalogue.list_classes(link)
    ]


def _clusters(link: sa.Connection) -> list[dict[str, Any]]:
    query = (
        sa.select(samples.c.cluster, samples.c.id, images.c.id.label("picture"))
        .outerjoin_from(samples, images)
        .where(samples.c.class_id.is_(None), samples.c.cluster.is_not(None))
        .order_by(samples.c.cluster, samples.c.id)
    )
    groups = [list(rows) for _, rows in groupby(link.execute(query), lambda row: row.cluster)]
    groups.sort(key=lambda rows: (-len(rows), -rows[0].cluster))
    return [
        {
            "id": rows[0].cluster,
            "samples": [row.id for row in rows],
            "pictures": [row.picture for row in rows if row.picture][: 2 * _PICTURES],
        }
        for rows in groups[:_MOST_CLUSTERS]
    ]
