"""Turns the unknown objects that robots keep meeting into classes."""

import logging
from collections import Counter
from typing import Any

import sqlalchemy as sa

from pvc_host.station.clusters import find_clusters
from pvc_host.station.duplicates import first_views
from pvc_host.station.knowledge import Knowledge
from pvc_host.station.store import catalogue
from pvc_host.station.store.catalogue import State
from pvc_host.station.store.database import count, counter, put
from pvc_host.station.store.schema import counters, samples

MAX_UNKNOWN = 1000
VIEWS_FOR_A_CLASS = 8
_PROVISIONAL_VIEWS = 25
_CLUSTERED = "sifted at version"
_UNKNOWN = samples.c.class_id.is_(None)
_log = logging.getLogger(__name__)


def has_news(link: sa.Connection, knowledge: Knowledge) -> bool:
    fresh = sa.select(samples.c.id).where(_UNKNOWN, samples.c.cluster.is_(None)).limit(1)
    return counter(link, _CLUSTERED) != knowledge.version or link.scalar(fresh) is not None


def cluster_unknown(
    link: sa.Connection, knowledge: Knowledge, views: int = VIEWS_FOR_A_CLASS
) -> list[str]:
    """Drop duplicates, cluster the rest, and return the new classes. `views` 0 makes none."""
    if counter(link, catalogue.VERSION) != knowledge.version:
        return []  # old knowledge would learn a new class a second time
    put(link, counters, _CLUSTERED, value=knowledge.version)
    unknown = _not_yet_known(link, knowledge, _distinct(link))
    if not unknown:
        return []
    features = catalogue.unpack([row.features for row in unknown])
    room, names = catalogue.room(link), list[str]()
    for cluster in find_clusters(features, knowledge.max_distance):
        rows = [unknown[row] for row in cluster.rows]
        key = min(row.id for row in rows)
        catalogue.update_samples(link, [row.id for row in rows if row.cluster != key], cluster=key)
        if cluster.tight and 0 < views <= len(rows) and len(names) < room:
            names.append(catalogue.promote(link, [row.id for row in rows]))
            _log.info("Learned %s from %d views.", names[-1], len(rows))
    return names


def _distinct(link: sa.Connection) -> list[Any]:
    """The newest unknown objects, with one view of each unchanged scene. The rest are deleted."""
    waiting = sa.select(samples.c.id, samples.c.cluster, samples.c.features, samples.c.sketch)
    waiting = waiting.where(_UNKNOWN).order_by(samples.c.id)
    settled = link.execute(waiting.where(samples.c.cluster.is_not(None))).all()
    rows = [*settled, *link.execute(waiting.where(samples.c.cluster.is_(None)).limit(MAX_UNKNOWN))]
    if not rows:
        return []
    features = catalogue.unpack([row.features for row in rows])
    first = first_views(features, [row.sketch for row in rows], len(settled))
    kept = [row for row, is_first in zip(rows, first, strict=True) if is_first][-MAX_UNKNOWN:]
    catalogue.delete_samples(link, {row.id for row in rows} - {row.id for row in kept})
    return kept


def _not_yet_known(link: sa.Connection, knowledge: Knowledge, rows: list[Any]) -> list[Any]:
    """What a newer class accepts is unknown no longer. A provisional class grows by it."""
    if not rows:
        return []
    matches = knowledge.match(catalogue.unpack([row.features for row in rows]))
    joined, unknown = Counter[int](), []
    for row, (match, _) in zip(rows, matches, strict=True):
        if match is None:
            unknown.append(row)
        elif (
            match.state == State.PROVISIONAL
            and match.samples + joined[match.id] < _PROVISIONAL_VIEWS
        ):
            joined[match.id] += 1
            catalogue.update_samples(link, [row.id], class_id=match.id)
        else:
            catalogue.delete_samples(link, [row.id])
    if joined:
        count(link, catalogue.VERSION)
    return unknown
