"""Answers robots' frames. An answer goes out only after it is stored, and is the same each time."""

import logging
import math
import threading
import time
from collections import Counter

import paho.mqtt.client as mqtt

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.robot.connection import Client
from pvc_host.robot.protocol import STOP, Action, Header, StationAnswer, Status
from pvc_host.station import pictures
from pvc_host.station.inbox import MAX_FRAMES, Inbox, PendingFrame
from pvc_host.station.recognition import Pipeline, Recognition
from pvc_host.station.rules import CannotJudge, Observation, Rules
from pvc_host.station.store.accounts import check_not_removed
from pvc_host.station.store.database import Unavailable
from pvc_host.station.store.frame_log import store_frame, stored_answer

_PAUSE_SECONDS = 0.1
_log = logging.getLogger(__name__)


class Tally:
    """Counts that are not yet in the database."""

    def __init__(self) -> None:
        self._lock, self._counts = threading.Lock(), Counter[str]()

    def add(self, name: str, more: int = 1) -> None:
        with self._lock:
            self._counts[name] += more

    def take(self) -> Counter[str]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts


class Worker:
    def __init__(self, pipeline: Pipeline, tally: Tally) -> None:
        self.pipeline, self.rules = pipeline, Rules()
        self._tally, self._inbox = tally, Inbox(self._expire)
        self._client: Client | None = None
        self._usual_seconds = 0.0

    def receive(self, client: Client, message: mqtt.MQTTMessage) -> None:
        """Runs on the network's thread, so it only queues."""
        self._client = client
        robot = header = None
        try:
            robot = protocol.robot_of(message.topic)
            header, image = protocol.decode_frame(bytes(message.payload))
            if len(message.payload) > protocol.MAX_MESSAGE_BYTES:
                raise Refusal(f"a frame may have {protocol.MAX_MESSAGE_BYTES:,} bytes")
            if message.retain:
                raise Refusal("a retained frame is of unknown age; publish without `retain`")
        except (Refusal, UnicodeError) as refusal:
            self._refuse(robot, header, str(refusal))
        else:
            self._inbox.put(
                PendingFrame(robot, header, image, time.monotonic() + header.ttl_ms / 1000)
            )

    def work(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._inbox.expire(self._usual_seconds)
            if job := self._inbox.take(_PAUSE_SECONDS):
                self._handle(job)
            else:
                self._usual_seconds /= 2  # or one slow frame could make all others seem hopeless
        self._inbox.expire(math.inf)

    def _handle(self, job: PendingFrame) -> None:
        try:
            try:
                answer = self._answer(job)
            finally:
                self._inbox.release()
        except Unavailable:  # the housekeeper reports it
            self._inbox.put(job)
            time.sleep(_PAUSE_SECONDS)
        except Refusal as refusal:
            self._refuse(job.robot, job.header, str(refusal))
        except Exception:
            _log.exception("A frame from %s could not be handled.", job.robot)
            self._refuse(job.robot, job.header, "the station failed on this frame")
        else:
            if time.monotonic() > job.deadline:
                self._expire(job)
            else:
                self._publish(job.robot, answer)

    def _answer(self, job: PendingFrame) -> StationAnswer:
        start, header = time.monotonic(), job.header
        with self.pipeline.database.reading() as link:
            check_not_removed(link, job.robot)
            if repeated := stored_answer(link, job.robot, header):
                return repeated
        found, picture = Recognition(), None
        if job.image:
            pixels = pictures.decode(job.image)
            found = self.pipeline.recognize(pixels)
            picture = pictures.frame_picture(pixels, job.image)
        action, reason = self._decide(job, found)
        answer = StationAnswer(
            session=header.session,
            sequence=header.sequence,
            status=Status.OK,
            objects=found.objects,
            action=action,
            reason=reason,
        )
        with self.pipeline.database.writing() as link:
            answer = store_frame(link, job.robot, header, answer, picture, found.unknown)
        self._usual_seconds += (time.monotonic() - start - self._usual_seconds) / 8
        return answer

    def _decide(self, job: PendingFrame, found: Recognition) -> tuple[Action, str | None]:
        """The rules' action; or `stop`, with the reason why they could not choose."""
        if found.unusable:
            return STOP, found.unusable
        knowledge = self.pipeline.knowledge
        labels = [knowledge.identity_of_label(label) for label in job.header.seen]
        objects = found.observed if job.image else None
        observation = Observation(objects, labels, knowledge.names_for_rules)
        try:
            return self.rules.action(job.robot, job.header, observation), None
        except CannotJudge as doubt:
            return STOP, str(doubt)

    def _expire(self, job: PendingFrame) -> None:
        self._tally.add(Status.EXPIRED)
        reason = "the station could not answer in time"
        self._publish(job.robot, protocol.failure(job.header, Status.EXPIRED, reason))

    def _refuse(self, robot: str | None, header: Header | None, reason: str) -> None:
        self._tally.add(Status.REFUSED)
        if robot:
            self._publish(robot, protocol.failure(header, Status.REFUSED, reason[:300]))

    def _publish(self, robot: str, answer: StationAnswer) -> None:
        assert self._client, "only what was received is answered"
        self._client.offer(protocol.answer_topic(robot), answer.model_dump_json(), 2 * MAX_FRAMES)
