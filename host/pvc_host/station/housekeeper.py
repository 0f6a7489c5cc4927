"""What a station does between frames: follow changes, learn, count and delete what has expired."""

import logging
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from pvc.errors import Refusal
from pvc.tomlfile import load_toml
from pvc_host.station import learner
from pvc_host.station.knowledge import Knowledge
from pvc_host.station.rules import Rules
from pvc_host.station.store import catalogue, rule_names
from pvc_host.station.store.database import count, counter, put
from pvc_host.station.store.frame_log import ExpiryClock, Retention, expire
from pvc_host.station.store.overview import HEARTBEAT
from pvc_host.station.store.schema import counters, troubles
from pvc_host.station.store.space import SpaceKeeper
from pvc_host.station.tally import Tally
from pvc_host.station.worker import Worker

_ROUND_SECONDS = 0.5
_EXPIRY_SECONDS = 5
_HEARTBEAT_SECONDS = 3
_REST = 10  # learning rests this many times as long as it worked, so frames come first
_log = logging.getLogger(__name__)


class Housekeeper:
    def __init__(
        self, worker: Worker, tally: Tally, rules: Path | None, retention: Retention, views: int
    ) -> None:
        self._worker, self._pipeline, self._tally = worker, worker.pipeline, tally
        self._rules, self._retention, self._views = rules, retention, views
        self._database = worker.pipeline.database
        self._clock = ExpiryClock(retention)
        self._space = SpaceKeeper(self._database, retention.record_bytes)
        self._rules_saved: int | None = None
        self._rules_fault: str | None = None
        self._next_clustering = self._next_expiry = self._last_heartbeat = 0.0
        self._troubles: dict[str, str] = {}
        self._follow_rules()
        if rules is None:
            with self._database.editing() as link:
                rule_names.register(link, [])
                self._show_rules(link)
        self._beat()

    def work(self, stopping: threading.Event) -> None:
        # Expiry comes early, since on a full disk it may be what lets the others go on.
        chores = (
            self._follow_rules,
            self._follow_classes,
            self._expire,
            self._count,
            self._beat,
            self._cluster,
        )
        stopped = False
        while not stopped:
            stopped = stopping.wait(_ROUND_SECONDS)
            for chore in [self._count] if stopped else chores:
                try:
                    chore()
                    self._troubles.pop(chore.__name__, None)
                except Exception as error:
                    if str(error) not in self._troubles.values():
                        expected = isinstance(error, Refusal | OSError)
                        _log.warning("Carrying on after: %s", error, exc_info=not expected)
                    self._troubles[chore.__name__] = str(error)
        self._space.close()

    def _follow_rules(self) -> None:
        try:
            self._load_rules()
        except (Refusal, OSError) as fault:
            if self._rules_saved is not None and str(fault) != self._rules_fault:
                with self._database.editing() as link:
                    self._show_rules(link, str(fault))
            raise

    def _load_rules(self) -> None:
        if self._rules is None:
            return
        saved = self._rules.stat().st_mtime_ns
        if saved == self._rules_saved and not self._rules_fault:
            return
        rules = load_toml(self._rules, Rules)
        if not rules.model_fields_set:  # as it is for a moment while an editor saves it
            raise Refusal(f"{self._rules}: the file is empty; give it a `default` or a [[rule]]")
        self._follow_classes()  # the rules may use a name that a class has only just been given
        self._worker.rules = rules
        with self._database.editing() as link:
            absent = rule_names.register(link, rules.class_names)
            self._show_rules(link)
        self._rules_saved = saved
        if absent:
            _log.warning(
                "%s: the station has no class %s yet, so an object that may be one gets `stop`.",
                self._rules,
                ", ".join(absent),
            )

    def _show_rules(self, link: sa.Connection, fault: str | None = None) -> None:
        rules = self._worker.rules
        described = {
            "file": self._rules and self._rules.name,
            "default": rules.default,
            "rules": [rule.model_dump(mode="json", exclude_defaults=True) for rule in rules.rule],
            "fault": fault,
        }
        rule_names.show(link, described)
        self._rules_fault = fault

    def _beat(self) -> None:
        """The page may be served while the worker is stuck, so this goes by the worker's turns."""
        if self._worker.last_turn > self._last_heartbeat + _HEARTBEAT_SECONDS:
            with self._database.writing() as link:
                put(link, counters, HEARTBEAT, value=int(time.time()))
            self._last_heartbeat = self._worker.last_turn

    def _follow_classes(self) -> None:
        with self._database.reading() as link:
            if counter(link, catalogue.VERSION) == self._pipeline.knowledge.version:
                return
            knowledge = Knowledge(link)
        self._pipeline.knowledge = knowledge.prepared()

    def _cluster(self) -> None:
        start, knowledge = time.monotonic(), self._pipeline.knowledge
        if start < self._next_clustering:
            return
        with self._database.reading() as link:
            if not learner.has_news(link, knowledge):
                return
        with self._database.editing() as link:
            learner.cluster_unknown(link, knowledge, self._views)
        self._next_clustering = start + _REST * (time.monotonic() - start)

    def _count(self) -> None:
        counts, reasons = self._tally.take()
        if not (counts or reasons):
            return
        try:
            with self._database.writing() as link:
                for name, more in sorted(counts.items()):
                    count(link, name, more)
                for robot, reason in sorted(reasons.items()):
                    put(link, troubles, robot, created=time.time(), reason=reason)
        except Refusal:
            for name, more in counts.items():
                self._tally.add(name, more)
            raise

    def _expire(self) -> None:
        self._space.guard_disk()
        if time.monotonic() >= self._next_expiry:
            self._space.trim_records()
            with self._database.editing() as link:
                more = expire(link, self._retention, self._clock.now())
            self._next_expiry = 0 if more else time.monotonic() + _EXPIRY_SECONDS
