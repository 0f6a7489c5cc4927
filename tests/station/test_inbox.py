import time

from pvc_host.robot.protocol import Header
from pvc_host.station import inbox
from pvc_host.station.inbox import Inbox, PendingFrame


def job(robot, sequence, image=b"", seconds=60):
    return PendingFrame(
        robot, Header(session="s", sequence=sequence), image, time.monotonic() + seconds
    )


def drain(box):
    return [(taken.robot, taken.header.sequence) for taken in iter(lambda: box.take(0), None)]


def test_robots_take_turns_and_a_backlog_is_served_newest_first():
    box = Inbox(print)
    for robot, count in (("a", 4), ("b", 2)):
        for sequence in [*range(count), 0]:
            box.put(job(robot, sequence))
    assert drain(box) == [("a", 3), ("b", 0), ("a", 2), ("b", 1), ("a", 0), ("a", 1)]


def test_it_is_bounded_and_loses_no_frame_unreported():
    expired, large = [], bytes(1_000_000)
    box = Inbox(expired.append)
    for sequence in range(10_000):
        box.put(job(f"r{sequence % 50}", sequence, large if sequence > 9000 else b""))
        assert box.frames <= inbox.MAX_FRAMES and box.bytes <= inbox.MAX_BYTES
    ended = [sequence for _, sequence in drain(box)] + [old.header.sequence for old in expired]
    assert sorted(ended) == list(range(10_000))
    assert box.frames == box.bytes == 0


def test_a_robot_whose_frame_expired_keeps_its_turn():
    expired = []
    box = Inbox(expired.append)
    box.put(job("a", 0, seconds=0.5))
    box.put(job("b", 0))
    box.expire(seconds_needed=1)
    box.put(job("a", 1))
    assert [old.robot for old in expired] == ["a"]
    assert drain(box) == [("a", 1), ("b", 0)]
