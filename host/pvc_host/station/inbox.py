"""A worker's waiting frames: bounded, shared fairly among robots, and fresh under overload."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from pvc_host.robot.protocol import Header

MAX_PER_ROBOT = 128
MAX_FRAMES = 4096
MAX_BYTES = 128_000_000
_IN_ORDER = 2  # a robot with more frames waiting is ahead of the station


@dataclass(frozen=True)
class PendingFrame:
    robot: str
    header: Header
    image: bytes
    deadline: float  # by `time.monotonic`

    @property
    def key(self) -> tuple[str, int]:
        return self.header.session, self.header.sequence


class Inbox:
    """Robots take turns. Each frame that is put is either taken or passed to `on_expired`."""

    def __init__(self, on_expired: Callable[[PendingFrame], None]) -> None:
        self._on_expired = on_expired
        self._arrival = threading.Condition()
        self._turns: dict[str, dict[tuple[str, int], PendingFrame]] = {}
        self._in_hand: PendingFrame | None = None
        self.frames = self.bytes = 0

    def put(self, job: PendingFrame) -> None:
        """A frame that is already here, or being worked on, is ignored."""
        with self._arrival:
            own, busy = self._turns.setdefault(job.robot, {}), self._in_hand
            if job.key in own or (busy and (busy.robot, busy.key) == (job.robot, job.key)):
                return
            own[job.key] = job
            self.frames, self.bytes = self.frames + 1, self.bytes + len(job.image)
            crowded = [self._remove_oldest(own)] if len(own) > MAX_PER_ROBOT else []
            while self.frames > MAX_FRAMES or self.bytes > MAX_BYTES:
                crowded.append(self._remove_oldest(max(self._turns.values(), key=len)))
            if len(self._turns) > 2 * MAX_FRAMES:
                self._turns = {robot: jobs for robot, jobs in self._turns.items() if jobs}
            self._arrival.notify()
        for old in crowded:
            self._on_expired(old)

    def take(self, timeout: float) -> PendingFrame | None:
        with self._arrival:
            if not self._arrival.wait_for(lambda: self.frames, timeout):
                return None
            # A robot whose frames have expired keeps its place until its turn comes.
            while not (own := self._turns.pop(robot := next(iter(self._turns)))):
                pass
            order = iter(own) if len(own) <= _IN_ORDER else reversed(own)
            self._in_hand = self._remove(own, next(order))
            if own:
                self._turns[robot] = own
            return self._in_hand

    def release(self) -> None:
        """Call this before the taken frame is answered or put back: a repeat may follow at once."""
        with self._arrival:
            self._in_hand = None

    def expire(self, seconds_needed: float = 0) -> None:
        """Give up the frames that could not be answered in time."""
        due = time.monotonic() + seconds_needed
        with self._arrival:
            late = [
                self._remove(own, key)
                for own in self._turns.values()
                for key in [key for key, job in own.items() if job.deadline < due]
            ]
        for job in late:
            self._on_expired(job)

    def _remove_oldest(self, own: dict[tuple[str, int], PendingFrame]) -> PendingFrame:
        return self._remove(own, next(iter(own)))

    def _remove(
        self, own: dict[tuple[str, int], PendingFrame], key: tuple[str, int]
    ) -> PendingFrame:
        job = own.pop(key)
        self.frames, self.bytes = self.frames - 1, self.bytes - len(job.image)
        return job
