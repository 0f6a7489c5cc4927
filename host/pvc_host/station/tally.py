"""What a worker notes between two visits to the database, and how fast it lets robots err."""

import threading
import time
from collections import Counter

from pvc_host.station.store.whereabouts import MOST_LISTED


class Tally:
    """Counts, and each robot's last trouble, that are not yet in the database."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts, self._troubles = Counter[str](), dict[str, str]()

    def add(self, name: str, more: int = 1) -> None:
        with self._lock:
            self._counts[name] += more

    def note_trouble(self, robot: str, reason: str) -> None:
        with self._lock:
            if robot in self._troubles or len(self._troubles) < MOST_LISTED:
                self._troubles[robot] = reason

    def take(self) -> tuple[Counter[str], dict[str, str]]:
        with self._lock:
            taken = self._counts, self._troubles
            self._counts, self._troubles = Counter(), {}
        return taken


class RateLimit:
    """A leaky bucket: `burst` events at once, and then `per_second`."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._slack, self._clear_at = 1 / per_second, burst / per_second, 0.0

    def count(self) -> None:
        self._clear_at = max(self._clear_at, time.monotonic()) + self._interval

    @property
    def wait(self) -> float:
        """The seconds until there is room for another event."""
        return max(self._clear_at - self._slack - time.monotonic(), 0)
