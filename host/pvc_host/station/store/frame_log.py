"""What robots have sent and been answered: each frame once, and its image for a limited time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from pvc_host.robot.protocol import Header, StationAnswer
from pvc_host.station.pictures import Picture
from pvc_host.station.store import whereabouts
from pvc_host.station.store.catalogue import Sample, add_picture, add_sample
from pvc_host.station.store.database import insert
from pvc_host.station.store.schema import frames, images, robots, samples

_STORED = sa.select(frames.c.answer).where(
    *(frames.c[key] == sa.bindparam(key) for key in ("robot", "session", "sequence"))
)
_JUMP_SECONDS = 60
_DELETED_AT_ONCE = 5000  # so that a backlog never holds the database for long


@dataclass(frozen=True)
class Retention:
    image_bytes: int = 10**9
    image_days: float = 7
    record_days: float | None = None
    record_bytes: int = 10**9


class ExpiryClock:
    """The wall clock, but a jump forwards is believed only once all before it is due anyway."""

    def __init__(self, retention: Retention) -> None:
        self._doubt_seconds = max(retention.image_days, retention.record_days or 0) * 86_400
        self._agreed = time.monotonic()
        self._offset = time.time() - self._agreed

    def now(self) -> float:
        steady = time.monotonic()
        offset = time.time() - steady
        if offset < self._offset + _JUMP_SECONDS or steady > self._agreed + self._doubt_seconds:
            self._agreed, self._offset = steady, offset
        return steady + self._offset


def stored_answer(link: sa.Connection, robot: str, header: Header) -> StationAnswer | None:
    key = {"robot": robot, "session": header.session, "sequence": header.sequence}
    answer = link.scalar(_STORED, key)
    return None if answer is None else StationAnswer.model_validate(answer)


def store_frame(
    link: sa.Connection,
    robot: str,
    header: Header,
    answer: StationAnswer,
    picture: Picture | None,
    unknown: Sequence[Sample],
) -> StationAnswer:
    """Return the answer that stands: another worker's, if that one stored the frame first."""
    row = header.model_dump(exclude={"format", "ttl_ms", "fleet"})
    row |= {"robot": robot, "created": time.time(), "answer": answer.model_dump(mode="json")}
    frame = link.scalar(insert(link, frames).on_conflict_do_nothing().returning(frames.c.id), row)
    if frame is None:
        return stored_answer(link, robot, header) or answer
    latest = {"last_frame": frame}
    if picture:
        add_picture(link, picture, frame_id=frame)
        latest["last_pictured"] = frame
    for sample in unknown:
        add_sample(link, sample)
    labels = [found.label for found in answer.objects if found.label]
    whereabouts.note_seen(link, robot, header, [*labels, *header.seen])
    known = sa.update(robots).where(robots.c.id == robot).values(frames=robots.c.frames + 1)
    if not link.execute(known, latest).rowcount:
        first = insert(link, robots).values(id=robot, frames=1, **latest)
        link.execute(
            first.on_conflict_do_update(index_elements=["id"], set_={"frames": robots.c.frames + 1})
        )
    return answer


def expire(link: sa.Connection, retention: Retention, now: float) -> bool:
    """Delete what is too old, then images over the size limit. Return whether more is due."""

    def delete(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> bool:
        due = sa.select(table.c.id).where(*conditions).limit(_DELETED_AT_ONCE)
        deleted = link.execute(sa.delete(table).where(table.c.id.in_(due))).rowcount
        return deleted == _DELETED_AT_ONCE

    whereabouts.trim(link)
    oldest = now - retention.image_days * 86_400
    # A class keeps its pictures, and an unknown object's picture goes with it.
    more = delete(images, images.c.created < oldest, images.c.sample_id.is_(None))
    more |= delete(samples, samples.c.class_id.is_(None), samples.c.created < oldest)
    if retention.record_days is not None:
        more |= delete(frames, frames.c.created < now - retention.record_days * 86_400)
    if (link.scalar(sa.select(sa.func.sum(images.c.size))) or 0) > retention.image_bytes:
        # Old frames go first: people need the small pictures of objects to name them.
        worth = (images.c.sample_id.is_(None), samples.c.class_id.is_(None), images.c.id.desc())
        total = sa.func.sum(images.c.size).over(order_by=worth).label("total")
        sums = sa.select(images.c.id, total).outerjoin_from(images, samples).subquery()
        over = sa.select(sums.c.id).where(sums.c.total > retention.image_bytes)
        more |= delete(images, images.c.id.in_(over))
    return more
