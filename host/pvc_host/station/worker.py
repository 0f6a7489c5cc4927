"""Answers robots' frames. An answer goes out only after it is stored, and is the same each time."""

import logging
import math
import threading
import time
from collections import deque
from functools import lru_cache

import paho.mqtt.client as mqtt

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.robot.connection import Client
from pvc_host.robot.protocol import STOP, Fleet, Header, StationAnswer, Status
from pvc_host.station import pictures
from pvc_host.station.inbox import MAX_FRAMES, Inbox, PendingFrame
from pvc_host.station.recognition import Pipeline, Recognition
from pvc_host.station.rules import Decision, Observation, Rules
from pvc_host.station.store import catalogue, whereabouts
from pvc_host.station.store.accounts import check_not_removed
from pvc_host.station.store.database import Unavailable
from pvc_host.station.store.frame_log import store_frame, stored_answer
from pvc_host.station.tally import RateLimit, Tally

_PAUSE_SECONDS = 0.1
_REFUSALS_A_SECOND, _REFUSALS_AT_ONCE = 20, 128
_MOST_SHARED = 200  # robots, and classes, in one answer
_log = logging.getLogger(__name__)


class _Sender:
    """What a worker remembers of one robot ID."""

    def __init__(self) -> None:
        self.refusals = RateLimit(_REFUSALS_A_SECOND, _REFUSALS_AT_ONCE)
        self._sessions = deque[str](maxlen=3)

    def is_shared(self, session: str) -> bool:
        """Whether this session has come back after another, as it cannot after a restart."""
        if self._sessions and self._sessions[-1] == session:
            return False
        known = session in self._sessions
        self._sessions.append(session)
        return known


class Worker:
    def __init__(self, pipeline: Pipeline, tally: Tally) -> None:
        self.pipeline, self.rules = pipeline, Rules()
        self._tally, self._inbox = tally, Inbox(self._expire)
        self._client: Client | None = None
        self._usual_seconds = 0.0
        self._sender = lru_cache(MAX_FRAMES)(lambda _robot: _Sender())
        self.last_turn = time.monotonic()  # when it was last ready for a frame

    def receive(self, client: Client, message: mqtt.MQTTMessage) -> None:
        """Runs on the network's thread, so it only queues."""
        self._client = client
        robot = header = None
        try:
            robot = protocol.robot_of(message.topic)
            if self._sender(robot).refusals.wait:  # reading a flood would delay the other robots
                self._tally.add(Status.REFUSED)
                return
            header, image = protocol.decode_frame(bytes(message.payload))
            if len(message.payload) > protocol.MAX_MESSAGE_BYTES:
                raise Refusal(f"a frame may have {protocol.MAX_MESSAGE_BYTES:,} bytes")
            if message.retain:
                raise Refusal("a retained frame is of unknown age; publish without `retain`")
        except (Refusal, UnicodeError) as refusal:
            self._refuse(robot, header, str(refusal))
        else:
            if self._sender(robot).is_shared(header.session):
                self._tally.note_trouble(robot, "Two robots use this ID. Give each its own.")
            self._inbox.put(
                PendingFrame(robot, header, image, time.monotonic() + header.ttl_ms / 1000)
            )

    def work(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self.last_turn = time.monotonic()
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
        rules, header = self.rules, job.header
        with self.pipeline.database.reading() as link:
            check_not_removed(link, job.robot)
            answer = stored_answer(link, job.robot, header)
            wanted = header.fleet or rules.use_fleet
            fleet = whereabouts.fleet_of(link, job.robot) if wanted else Fleet()
        answer = answer or self._first_answer(job, rules, fleet)
        if not header.fleet:
            return answer
        shared = Fleet(robots=fleet.robots[:_MOST_SHARED], seen=fleet.seen[:_MOST_SHARED])
        return answer.model_copy(update={"fleet": shared})

    def _first_answer(self, job: PendingFrame, rules: Rules, fleet: Fleet) -> StationAnswer:
        start, header = time.monotonic(), job.header
        found, picture = Recognition(), None
        if job.image:
            pixels = pictures.decode(job.image)
            found = self.pipeline.recognize(pixels)
            picture = pictures.frame_picture(pixels, job.image)
        if found.unusable:
            decision = Decision(STOP, reason=found.unusable)
        else:
            decision = rules.decide(job.robot, header, self._observation(job, found, fleet))
        answer = StationAnswer(
            session=header.session,
            sequence=header.sequence,
            status=Status.OK,
            objects=found.objects,
            **vars(decision),
        )
        with self.pipeline.database.writing() as link:
            answer = store_frame(link, job.robot, header, answer, picture, found.unknown)
            if found.portraits:
                catalogue.add_portraits(link, found.portraits)
        self._usual_seconds += (time.monotonic() - start - self._usual_seconds) / 8
        return answer

    def _observation(self, job: PendingFrame, found: Recognition, fleet: Fleet) -> Observation:
        knowledge = self.pipeline.knowledge
        return Observation(
            found.observed if job.image else None,
            [knowledge.identity_of_label(label) for label in job.header.seen],
            knowledge.names_for_rules,
            fleet,
            {
                name: seen
                for seen in reversed(fleet.seen)
                for name in knowledge.identity_of_label(seen.label).names
            },
        )

    def _expire(self, job: PendingFrame) -> None:
        reason = "the station could not answer in time"
        self._tally.add(Status.EXPIRED)
        self._tally.note_trouble(job.robot, f"A frame expired: {reason}.")
        self._publish(job.robot, protocol.failure(job.header, Status.EXPIRED, reason))

    def _refuse(self, robot: str | None, header: Header | None, reason: str) -> None:
        self._tally.add(Status.REFUSED)
        if robot:
            self._sender(robot).refusals.count()
            self._tally.note_trouble(robot, f"A frame was refused: {reason[:300]}.")
            self._publish(robot, protocol.failure(header, Status.REFUSED, reason[:300]))

    def _publish(self, robot: str, answer: StationAnswer) -> None:
        assert self._client, "only what was received is answered"
        self._client.offer(protocol.answer_topic(robot), answer.model_dump_json(), 2 * MAX_FRAMES)
