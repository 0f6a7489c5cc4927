"""Steadies a video's poses, a few frames behind the newest, without smearing a jolt."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pvc_host.pipe.estimate import Estimate
from pvc_host.pipe.geometry import Pose

Payload = TypeVar("Payload")
REACH = 4  # frames, each way
_SPREAD_SECONDS = 0.1
_JOLT = 3.0  # standard errors by which a neighbour may differ before it stops counting


def smoothed(
    frames: Iterable[tuple[float, Estimate, Payload]],
) -> Iterator[tuple[Estimate, Payload]]:
    """Each (seconds, estimate, payload), with its pose fitted to its neighbours' too.

    The covariance stays as it was, since frames that look alike err alike.
    """
    window: deque[tuple[float, Estimate]] = deque(maxlen=2 * REACH + 1)
    waiting: deque[tuple[float, Estimate, Payload]] = deque()

    def oldest() -> tuple[Estimate, Payload]:
        seconds, estimate, payload = waiting.popleft()
        return _fitted(seconds, estimate, window), payload

    for frame in frames:
        window.append(frame[:2])
        waiting.append(frame)
        if len(waiting) > REACH:
            yield oldest()
    while waiting:
        yield oldest()


def _fitted(now: float, own: Estimate, window: Iterable[tuple[float, Estimate]]) -> Estimate:
    """A weighted straight line through the poses in time, so that steady motion does not lag."""
    if own.problem:
        return own
    normal, sums = np.zeros((8, 8)), np.zeros(8)
    for seconds, other in window:
        if other.problem:
            continue
        time, gap = (seconds - now) / _SPREAD_SECONDS, other.pose.vector - own.pose.vector
        surprise = gap @ np.linalg.solve(own.covariance + other.covariance, gap) / _JOLT**2
        weight = np.exp(-(time * time + surprise * surprise) / 2) * np.linalg.inv(other.covariance)
        normal += np.kron([[1, time], [time, time * time]], weight)
        sums += np.kron([1, time], weight @ gap)
    normal[4:, 4:] += 0.01 * np.linalg.inv(own.covariance)
    shift = np.linalg.solve(normal, sums)[:4]
    return replace(own, pose=Pose.from_vector(own.pose.vector + shift))
