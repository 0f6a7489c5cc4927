"""The station at a glance, for its page and for `pvc station status`."""

from itertools import groupby
from typing import Any

import sqlalchemy as sa

from pvc_host.robot.protocol import Status
from pvc_host.station.store import catalogue, history
from pvc_host.station.store.database import counter
from pvc_host.station.store.schema import frames, images, robots, samples

_PICTURES = 6
_MOST_ROBOTS = 1000
_MOST_CLUSTERS = 60


def overview(link: sa.Connection) -> dict[str, Any]:
    """A picture is given as its `id` in the table of images."""
    return {
        "counts": {
            "stored": int(link.scalar(sa.select(sa.func.sum(robots.c.frames))) or 0),
            **{status.value: counter(link, status) for status in (Status.REFUSED, Status.EXPIRED)},
        },
        "robots": _robots(link),
        "classes": _classes(link),
        "clusters": _clusters(link),
        "last_change": _change(history.next_change(link, undone=False)),
        "undone_change": _change(history.next_change(link, undone=True)),
    }


def _change(change: history.Change | None) -> dict[str, Any] | None:
    if change is None:
        return None
    removed = sum(len(ids) for owner, ids in change.patch.moves if owner == catalogue.TRASH)
    return {"id": change.id, "description": change.description, "images_removed": removed}


def _robots(link: sa.Connection) -> list[dict[str, Any]]:
    pictured = frames.alias()
    query = (
        sa.select(robots.c.id, robots.c.frames)
        .add_columns(frames.c.created, frames.c.position, frames.c.sensors, frames.c.seen)
        .add_columns(frames.c.answer, pictured.c.answer.label("pictured"))
        .add_columns(images.c.id.label("picture"), images.c.width, images.c.height)
        .join_from(robots, frames, frames.c.id == robots.c.last_frame)
        .outerjoin(pictured, pictured.c.id == robots.c.last_pictured)
        .outerjoin(images, images.c.frame_id == pictured.c.id)
        .order_by(frames.c.id.desc())
        .limit(_MOST_ROBOTS)
    )
    listed = [row._asdict() for row in link.execute(query)]
    for robot in listed:
        answer = robot.pop("answer")
        robot["action"], robot["reason"] = answer["action"], answer.get("reason")
        robot["objects"] = (robot.pop("pictured") or {}).get("objects", [])
    return sorted(listed, key=lambda robot: robot["id"])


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
    return [
        {"id": entry.id, "name": entry.name, "state": entry.state, "samples": entry.samples}
        | {"pictures": pictures.get(entry.id, [])}
        for entry in catalogue.list_classes(link)
        if entry.state != catalogue.State.REJECTED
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
