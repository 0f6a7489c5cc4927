"""Keeps the records of frames within their limit, and a SQLite database's disk from filling."""

import logging
import shutil
import tempfile
from contextlib import ExitStack, suppress

import sqlalchemy as sa

from pvc_host.station.store.database import Database, put, setting
from pvc_host.station.store.schema import frames, images, robots, settings

ROOM_BYTES = 24_000_000  # what is kept free, on the disk or inside the file
RESERVE_BYTES = 16_000_000
_ROW_BYTES = 100  # what a record's numbers and its entries in the indexes take
_SAMPLED_RECORDS = 250
_RECORDS_AT_ONCE = 1000
_PICTURES_AT_ONCE = 20  # SQLite may write a deleted picture to its log, as zeros
_MOST_BATCHES = 20  # in one call, so that a backlog never holds up the other chores
_FIRST_LIMITED = "first limited frame"
_log = logging.getLogger(__name__)

# The page shows each robot's latest record and picture.
_LATEST = sa.union(
    sa.select(robots.c.last_frame),
    sa.select(robots.c.last_pictured).where(robots.c.last_pictured.is_not(None)),
)


class SpaceKeeper:
    """Deletes the oldest frames as is needed. It never touches a class or its pictures."""

    def __init__(self, database: Database, record_bytes: int) -> None:
        self._database, self._record_bytes = database, record_bytes
        self._reserve = ExitStack()
        self._has_reserve = self._warned = False
        with database.editing() as link:
            # Records that were stored when there was no limit do not fall under it.
            if setting(link, _FIRST_LIMITED) is None:
                last = link.scalar(sa.select(sa.func.max(frames.c.id))) or 0
                put(link, settings, _FIRST_LIMITED, value=str(last + 1))
            self._first_limited = int(setting(link, _FIRST_LIMITED) or 0)

    def close(self) -> None:
        self._reserve.close()
        self._has_reserve = False

    def trim_records(self) -> None:
        for _ in range(_MOST_BATCHES):
            with self._database.reading() as link:
                surplus = self._surplus_records(link)
            if not surplus:
                return
            with self._database.editing() as link:
                _delete_records(link, surplus, self._first_limited)

    def _surplus_records(self, link: sa.Connection) -> int:
        """How many records are over the limit, judged from an even sample of them."""
        ids = _deletable(self._first_limited)
        first = link.scalar(ids.order_by(frames.c.id).limit(1))
        if first is None:
            return 0
        span = range(first, (link.scalar(sa.select(sa.func.max(frames.c.id))) or 0) + 1)
        sample = span[:: (len(span) // _SAMPLED_RECORDS) | 1]
        # The robot and the session are in an index too.
        names = ("robot", "session") * 2 + ("position", "sensors", "seen", "answer")
        lengths = (sa.func.length(sa.cast(frames.c[name], sa.Text)) for name in names)
        size = sa.func.sum(sum(lengths, sa.literal(_ROW_BYTES)))
        sampled = link.scalar(sa.select(size).where(frames.c.id.in_(list(sample)))) or 1
        return max(0, len(span) - self._record_bytes * len(sample) // int(sampled))

    def guard_disk(self) -> None:
        """SQLite needs room even to delete, so some is held back for when the disk is full."""
        if self._database.file is None:
            return
        folder = self._database.file.parent
        free = shutil.disk_usage(folder).free
        if free >= ROOM_BYTES:
            if not self._has_reserve and free >= ROOM_BYTES + 2 * RESERVE_BYTES:
                reserve = self._reserve.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
                self._has_reserve, self._warned = True, False
                with suppress(OSError):
                    reserve.write(bytes(RESERVE_BYTES))
            return
        self.close()
        if not self._warned:
            _log.warning("%s: the disk is nearly full, so the oldest frames make room.", folder)
            self._warned = True
        for _ in range(_MOST_BATCHES):
            with self._database.editing() as link:
                if shutil.disk_usage(folder).free + _unused_bytes(link) >= ROOM_BYTES:
                    return
                if not (_delete_pictures(link) or _delete_records(link, _RECORDS_AT_ONCE, 0)):
                    return


def _unused_bytes(link: sa.Connection) -> int:
    """The room inside a SQLite file, which is used before the file grows."""
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return int(link.scalar(sa.text(query)))


def _deletable(first: int) -> sa.Select[int]:
    return sa.select(frames.c.id).where(frames.c.id >= first, frames.c.id.not_in(_LATEST))


def _delete_records(link: sa.Connection, count: int, first: int) -> int:
    oldest = _deletable(first).order_by(frames.c.id).limit(min(count, _RECORDS_AT_ONCE))
    return link.execute(sa.delete(frames).where(frames.c.id.in_(oldest))).rowcount


def _delete_pictures(link: sa.Connection) -> int:
    of_frames = images.c.frame_id.is_not(None), images.c.frame_id.not_in(_LATEST)
    oldest = sa.select(images.c.id).where(*of_frames).order_by(images.c.frame_id)
    due = images.c.id.in_(oldest.limit(_PICTURES_AT_ONCE))
    return link.execute(sa.delete(images).where(due)).rowcount
