"""A robot's link to the station: frames out, fresh actions in, and a stop when none come."""

import math
import queue
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from paho.mqtt.client import MQTTMessageInfo
from pydantic import ValidationError

from pvc.data.images import Pixels
from pvc.errors import Refusal
from pvc.runtime.signals import interrupt_on_signals
from pvc_host.robot import protocol
from pvc_host.robot.connection import Connection, connected, is_waiting
from pvc_host.robot.protocol import STOP, Action, Header, StationAnswer, Status

MAX_PENDING = 64
_MIN_REPEAT_SECONDS = 0.5


@dataclass
class _Pending:
    header: Header
    image: bytes
    born: float
    answer: Future[StationAnswer]
    sent: float = -math.inf
    delivery: MQTTMessageInfo | None = None


class Robot:
    """Use it in a `with` block. `on_action` is called on one background thread, in order.

    An action is handed over once, and only if its frame is younger than `max_age` seconds and
    newer than that of the last action. `STOP` is handed over when `silence` seconds pass without
    one, and when the block ends. A signal that would end the process raises KeyboardInterrupt in
    the block instead. All times are by this machine's monotonic clock.
    """

    def __init__(
        self,
        connection: Connection,
        on_action: Callable[[Action], object] = lambda action: None,
        *,
        max_age: float = 3.0,
        silence: float = 3.0,
        patience: float = 10.0,
    ) -> None:
        self.id = protocol.check_robot_id(connection.id)
        if not (0.001 <= max_age <= protocol.MAX_AGE_MS / 1000 and 0 < silence < math.inf):
            raise Refusal("max_age must be from 0.001 to 600 seconds, and silence above 0")
        self._connection, self._patience = connection, patience
        self._on_action, self._max_age, self._silence = on_action, max_age, silence
        self._session = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._pending: dict[int, _Pending] = {}
        self._sequence = 0
        self._last_obeyed = -1
        self._round_trip = _MIN_REPEAT_SECONDS
        self._events: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None only wakes
        self._running = False
        self._error: BaseException | None = None
        self._finished = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(interrupt_on_signals())
            self._client = stack.enter_context(
                connected(
                    self._connection,
                    protocol.answer_topic(self.id),
                    lambda _, message: self._events.put(bytes(message.payload)),
                    self._patience,
                )
            )
            self._stop_at = time.monotonic() + self._silence
            self._running = True
            self._finished.clear()
            threading.Thread(target=self._supervise, name=self.id, daemon=True).start()
            stack.callback(self._finish)
            stack.callback(self._finish)  # again, in case a signal cuts the first wait short
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        if self._error:
            raise self._error

    def _finish(self) -> None:
        self._running = False
        self._events.put(None)
        self._finished.wait()

    def send(
        self,
        image: Pixels | bytes | None = None,
        *,
        position: Mapping[str, float] | None = None,
        sensors: Mapping[str, float] | None = None,
        seen: Sequence[str] = (),
        fleet: bool = False,
    ) -> Future[StationAnswer]:
        """Send RGB pixels, a JPEG or PNG file's bytes, or readings alone. It does not block.

        `seen` names what the robot recognised by itself, and `fleet` asks what the others know.
        The future gets exactly one answer: the station's, or `expired` after `max_age`.
        """
        born = time.monotonic()
        encoded = _encoded(image)
        with self._lock:
            if not self._running:
                raise self._error or Refusal("send frames inside the robot's `with` block")
            try:
                header = Header(
                    session=self._session,
                    sequence=self._sequence,
                    position=dict(position or {}),
                    sensors=dict(sensors or {}),
                    seen=list(seen),
                    fleet=fleet,
                )
            except ValidationError as error:
                raise Refusal(f"cannot send {protocol.first_fault(error)}") from None
            frame = self._pending[self._sequence] = _Pending(header, encoded, born, Future())
            frame.answer.set_running_or_notify_cancel()  # a frame cannot be called back
            self._sequence += 1
            crowded_out = self._pending.pop(header.sequence - MAX_PENDING, None)
            self._publish(frame)
        if crowded_out:
            _expire(crowded_out, "newer frames took its place")
        self._events.put(None)
        return frame.answer

    def _publish(self, frame: _Pending) -> None:
        frame.sent = time.monotonic()
        if frame.delivery and is_waiting(frame.delivery):
            return  # the last copy is still waiting for a slow network
        left_ms = max(1, int(1000 * (frame.born + self._max_age - frame.sent)))
        payload = protocol.encode_frame(
            frame.header.model_copy(update={"ttl_ms": left_ms}), frame.image
        )
        frame.delivery = self._client.offer(protocol.frame_topic(self.id), payload, MAX_PENDING)

    def _supervise(self) -> None:
        try:
            try:
                while self._running:
                    wait = min(self._keep_time() - time.monotonic(), 1.0)
                    with suppress(queue.Empty):
                        if payload := self._events.get(timeout=max(wait, 0)):
                            self._receive(payload)
            finally:
                self._on_action(STOP)
        except BaseException as error:  # the callback's: `send` and `__exit__` raise it
            self._error = error
        with self._lock:
            self._running = False
            abandoned, self._pending = self._pending, {}
        for frame in abandoned.values():
            _expire(frame, "the robot stopped")
        self._finished.set()

    def _keep_time(self) -> float:
        """Stop, expire and repeat what is due. Return when the next thing will be."""
        now = time.monotonic()
        if now >= self._stop_at:
            self._stop_at = math.inf
            self._on_action(STOP)
        repeat_after = min(max(2 * self._round_trip, _MIN_REPEAT_SECONDS), self._max_age / 2)
        due, expired = [self._stop_at], []
        with self._lock:
            for sequence, frame in list(self._pending.items()):
                if now >= frame.born + self._max_age:
                    expired.append(self._pending.pop(sequence))
                    continue
                if now >= frame.sent + repeat_after:
                    self._publish(frame)
                due += [frame.born + self._max_age, frame.sent + repeat_after]
        for frame in expired:
            _expire(frame, "no answer came in time")
        return min(due)

    def _receive(self, payload: bytes) -> None:
        try:
            answer = StationAnswer.model_validate_json(payload)
        except ValidationError:
            return
        if answer.session != self._session or answer.sequence is None:
            return
        with self._lock:
            frame = self._pending.pop(answer.sequence, None)
        if frame is None:
            return
        now = time.monotonic()
        if now - frame.born > self._max_age:
            _expire(frame, "the answer came too late")
            return
        try:
            if answer.action and answer.sequence > self._last_obeyed:
                self._round_trip += (now - frame.born - self._round_trip) / 4
                self._last_obeyed, self._stop_at = answer.sequence, now + self._silence
                self._on_action(answer.action)
        finally:
            frame.answer.set_result(answer)


def _expire(frame: _Pending, reason: str) -> None:
    frame.answer.set_result(protocol.failure(frame.header, Status.EXPIRED, reason))


def _encoded(image: Pixels | bytes | None) -> bytes:
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or image.ndim < 2:
            raise Refusal(f"pixels are uint8, RGB or grey; these are {image.dtype} {image.shape}")
        return protocol.encode_jpeg(image)
    limit = protocol.MAX_MESSAGE_BYTES - protocol.MAX_HEADER_BYTES
    if len(image or b"") > limit:
        raise Refusal(f"an image file may have {limit:,} bytes; send its pixels instead")
    return image or b""
