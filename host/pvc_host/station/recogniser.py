"""Says which class an object's features belong to, or that they belong to none."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

Features = NDArray[np.float32]  # a row of unit length for each object
Labels = NDArray[np.intp]  # 0, 1, 2 and so on, with none left out
Scores = NDArray[np.floating[Any]]

_RIDGE = 0.02
_DAMPING = 0.1  # a direction with this share of the variation within classes counts half
_BANDWIDTH = 2.0  # in mean distances between the training images
_SMALLEST_SPREAD = 0.05
_LANDMARKS = 2048
_THRESHOLD_RANGE = (0.35, 0.92)  # for when there are too few images to leave any out
_LEEWAY = 0.205  # a new view may score this much less than the weaker training images
_ENOUGH = 0.64  # frames of one video all score about 1, which says nothing of a new view
_COMPONENTS = 300


class Recogniser(Protocol):
    def margins(self, features: Features) -> Scores:
        """A row for each object and a column for each class. Above zero, the class accepts it."""


class KernelRidge:
    """Gaussian-kernel ridge regression from features to one-hot classes.

    Directions in which images of one class differ, such as pose, are damped first. A class's score
    is near 1 among its own images, and falls towards other classes and away from all. The threshold
    follows from what known objects score, seen by leaving out each training image, and what unknown
    ones score, seen by leaving out each class. Both have closed forms.
    Past `_LANDMARKS` images the kernel is centred on a subset, so that the cost grows linearly.
    """

    def __init__(self, features: Features, labels: Labels) -> None:
        members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        chosen = np.sort(np.argsort(_place_in_class(members), kind="stable")[:_LANDMARKS])
        self._damping = _damping(features, members)
        features = self._damped(features)
        centre = features.mean(axis=0)
        self._landmarks = features[chosen]
        self._bandwidth = _BANDWIDTH * max(1 - float(centre @ centre), _SMALLEST_SPREAD)

        kernel = self._kernel(features.astype(np.float64))
        normal = kernel.T @ kernel + _RIDGE * kernel[chosen]
        normal[np.diag_indices_from(normal)] += 1e-6  # for copies of an image
        root = cholesky(normal, lower=True, overwrite_a=True)
        # The regression's hat matrix is basis @ basis.T.
        basis = solve_triangular(root, kernel.T, lower=True, overwrite_b=True).T
        sums = np.stack([basis[rows].sum(axis=0) for rows in members], axis=1)
        self._weights = solve_triangular(root.T, sums).astype(np.float32)

        known, unknown = [], []
        for label, rows in enumerate(members):
            own = basis[rows]
            fitted, hat = own @ sums, own @ own.T
            known.append(1 - (1 - fitted[:, label]) / (1 - np.diag(hat)))
            absent = np.linalg.solve(np.eye(len(rows)) - hat, fitted)
            unknown.append(np.delete(absent, label, axis=1).max(axis=1, initial=0))
        self._thresholds = _thresholds(known, unknown)

    def margins(self, features: Features) -> Scores:
        return np.asarray(self._kernel(self._damped(features)) @ self._weights - self._thresholds)

    def _damped(self, features: Features) -> Features:
        rows = features @ self._damping
        return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))

    def _kernel(self, features: Scores) -> Scores:
        return np.asarray(np.exp((features @ self._landmarks.T - 1) / self._bandwidth))


def _damping(features: Features, members: list[Labels]) -> Features:
    """A matrix that partly whitens the scatter within classes."""
    offsets = np.concatenate([features[rows] - features[rows].mean(axis=0) for rows in members])
    scatter, identity = offsets.T @ offsets, np.eye(features.shape[1], dtype=np.float32)
    root = cholesky(identity + scatter / (_DAMPING * np.trace(scatter) + np.float32(1e-3)))
    return np.asarray(solve_triangular(root, identity))


def _place_in_class(members: list[Labels]) -> Scores:
    """An order that takes from each class in turn, and from all over it."""
    place = np.empty(sum(map(len, members)))
    for rows in members:
        place[rows] = np.random.default_rng(0).permutation(len(rows))
    return place


def _thresholds(known: list[Scores], unknown: list[Scores]) -> Scores:
    """A little under the weaker known objects, and within reach of what strangers score."""
    accepted, rejected = np.concatenate(known), np.concatenate(unknown)
    weak, usual = np.quantile(accepted, [0.1, 0.5])
    if len(known) == 1:  # no other class shows what a stranger scores
        threshold = usual - 3.9 * (usual - weak)
    else:
        # With one class left out, the others shared a stranger's score among fewer.
        shared = np.sqrt(1 - 1 / len(known))
        typical, strong = np.quantile(rejected, [0.5, 0.95])
        least = max(typical * shared, min(strong * shared, weak))  # for classes with no clear gap
        threshold = max(weak - _LEEWAY, least)
    # Of only two classes, the one that is left scores high everywhere, so that shows little.
    if len(known) > 2:
        # Look-alike classes: strangers score high, and tight classes leave room to shut them out.
        for_look_alikes = min(1 - 2.5 * (1 - weak), strong + max(strong - 0.45, 0))
        threshold = max(min(threshold, _ENOUGH), least, for_look_alikes)
    # A class with few or varied images scores lower than the others do.
    strengths = np.array([np.median(scores) for scores in known]) / max(usual, 1e-6)
    return np.asarray((threshold * np.sqrt(strengths.clip(0.3, 1.5))).clip(*_THRESHOLD_RANGE))


class PcaSvdd:
    """The published method: PCA, then one SVDD for each class.

    With a Gaussian kernel, an SVDD is a one-class SVM. Each sphere's radius is set by
    cross-validation, since a sphere through the training images leaves out most new ones.
    """

    def __init__(self, features: Features, labels: Labels) -> None:
        from sklearn.decomposition import PCA

        rows = np.concatenate([features, features.mean(axis=0, keepdims=True)])  # PCA needs two
        with np.errstate(invalid="ignore"):  # copies of one image have no variance to explain
            self._pca = PCA(min(_COMPONENTS, *rows.shape), random_state=0).fit(rows)
        points = self._project(features)
        self._gamma = 1 / max(float(points.var(axis=0).sum()), _SMALLEST_SPREAD)
        classes = [points[labels == label] for label in range(labels.max() + 1)]
        self._spheres = [self._sphere(own) for own in classes]
        self._thresholds = np.array([self._threshold(own) for own in classes])

    def margins(self, features: Features) -> Scores:
        points = self._project(features)
        closeness = np.stack([sphere(points) for sphere in self._spheres], axis=1)
        return np.asarray(closeness - self._thresholds)

    def _project(self, features: Features) -> Scores:
        """Unless it is scaled back, what PCA has not seen lands near the middle of every sphere."""
        points = self._pca.transform(features)
        return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-3))

    def _sphere(self, points: Scores) -> Callable[[Scores], Scores]:
        from sklearn.svm import OneClassSVM

        machine = OneClassSVM(gamma=self._gamma, nu=0.5).fit(points)
        return lambda others: machine.score_samples(others) / machine.dual_coef_.sum()

    def _threshold(self, points: Scores) -> float:
        if len(points) == 1:
            return 0.5
        folds = np.arange(len(points)) % 5
        held_out = [self._sphere(points[folds != k])(points[folds == k]) for k in set(folds)]
        return min(float(np.quantile(np.concatenate(held_out), 0.1)), 0.99)


RECOGNISERS: dict[str, Callable[[Features, Labels], Recogniser]] = {
    "ridge": KernelRidge,
    "svdd": PcaSvdd,
}
