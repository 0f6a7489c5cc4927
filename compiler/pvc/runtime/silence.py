"""Notices a camera that has stopped, while the thread that reads it is still waiting."""

import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
PATIENCE_SECONDS = 0.4  # as on an ESP32


def with_alarm(
    items: Iterator[Item], seconds: float, alarm: Callable[[], object]
) -> Iterator[Item]:
    """`alarm` runs on another thread when an item is late, and has ended before that item comes.

    The first item may take any time, since a camera is slow to start.
    """
    item = next(items, None)
    while item is not None:
        yield item
        timer = threading.Timer(seconds, alarm)
        timer.start()
        try:
            item = next(items, None)
        finally:
            timer.cancel()
            timer.join()
