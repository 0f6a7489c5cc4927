"""Finds groups among unknown objects."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from pvc_host.station.recogniser import Features, Labels

_LEAST_MAX_DISTANCE = 0.16  # cosine distance
_MAX_DISTANCE = 1.15  # in spreads of a known class
_CLEAR_GAP = 1.15  # in spreads of the larger part
_APART = 1.15  # in spreads of the cluster


@dataclass(frozen=True)
class Cluster:
    rows: list[int]
    tight: bool  # it stands apart from all other unknown objects


def spread(features: Features) -> float:
    """The mean cosine distance between two of the rows."""
    count, total = len(features), features.sum(axis=0)
    return 1 - (float(total @ total) - count) / (count * (count - 1)) if count > 1 else 0.0


def max_distance_for(features: Features, labels: Labels) -> float:
    """How far apart two views of one class may be on average, by the classes that are known."""
    classes = (features[labels == label] for label in np.unique(labels))
    spreads = [spread(own) for own in classes if len(own) >= 5]
    return max(_LEAST_MAX_DISTANCE, _MAX_DISTANCE * float(np.median(spreads or [0])))


def find_clusters(features: Features, max_distance: float) -> list[Cluster]:
    """Split the average-linkage tree until no part exceeds `max_distance` or has a clear gap."""
    count = len(features)
    if count < 2:
        return [Cluster([0], False)] * count
    distances = (1 - features @ features.T).clip(0)
    tree = linkage(squareform(distances, checks=False), "average")
    members = [[row] for row in range(count)]
    for left, right in tree[:, :2].astype(int):
        members.append(members[left] + members[right])

    clusters, waiting = [], [(2 * count - 2, np.inf)]
    while waiting:
        node, to_neighbour = waiting.pop()
        if node >= count:
            parts, gap = tree[node - count, :2].astype(int), tree[node - count, 2]
            smaller, larger = sorted((members[part] for part in parts), key=len)
            # Views from a path round one object form a chain: it is long, but it has no gap.
            nearest = distances[np.ix_(smaller, larger)].min()
            if gap > max_distance or (
                len(larger) > 3 and nearest > _CLEAR_GAP * spread(features[larger])
            ):
                waiting += [(part, gap) for part in parts]
                continue
        rows = members[node]
        clusters.append(Cluster(rows, bool(to_neighbour > _APART * spread(features[rows]))))
    return clusters
