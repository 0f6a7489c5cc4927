"""How far a camera has moved along the pipe, from how the unwrapped wall slides past it.

Each frame is matched to a key frame, which is replaced after half a radius. So a camera that stands
still gathers no error, and text or dirt that moves with the camera is soon left behind.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pvc_host.pipe.camera import Floats, Image, Mask
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.refine import RING_PIXELS
from pvc_host.pipe.unwrap import Sheet, unwrap
from pvc_host.pipe.virtual_camera import LOG_LEVELS, SmallFrame, to_grey

TRAVEL_ERROR = 0.012
"""The standard error of a distance that was followed all the way, as a share of it."""
_COLUMNS = 256
_CELL = math.tau / _COLUMNS  # radii
_NOISE = 0.002  # of log brightness
_BOLD_LEVELS = 3.0
_KEY_RADII = 0.5
_LONGEST_STEP = 1.3  # radii
_MOST_ROLL = 12  # columns
_SURPRISE = 0.6  # radii by which a frame's step may differ from the last
_PATCH, _SPACING = 21, 10  # cells
_LEAST_LIKENESS = 0.35
_SECTORS, _FEWEST_SECTORS = 16, 5
_MOST_WAVE = 6  # rows
# Silt and water lie nearer than the wall, and so slide past faster.
_SECTOR_WEIGHTS = np.array([1.0] * 6 + [0.3] * 4 + [1.0] * 6)
Guess = Callable[[NDArray[np.intp], NDArray[np.intp]], Floats]
"""From the columns and rows of patches to their moves."""


@dataclass(frozen=True)
class Position:
    """Where a frame was taken, against the video's first view down the pipe."""

    travel_mm: float = 0.0
    roll: float = 0.0  # radians by which the wall has turned clockwise in the picture
    guessed_mm: float = 0.0  # how much travel may have been missed while the wall was lost


@dataclass(frozen=True, eq=False)
class Strip:
    """The near wall of one frame. Columns go round the pipe, and rows along it."""

    view: PipeView
    near: float  # the first row's depth, in radii
    detail: Floats  # fine pattern at an even contrast; zero where the frame shows nothing
    seen: Floats

    @classmethod
    def of(cls, frame: SmallFrame, view: PipeView, hidden: Mask) -> Self:
        camera = view.camera
        corner = float(np.hypot(*camera.rays(np.zeros(1), np.zeros(1)))[0])
        near = 0.6 / corner
        rows = 8 * round((2 + min(1 / corner, 4)) / _CELL / 8)
        sheet = Sheet(2, _CELL / 2, near, near + rows * _CELL)
        # Black stands for what is unseen, so the frame's own black is lifted.
        pixels = frame.pixels.clip(2) * ~hidden
        fine = unwrap(pixels, replace(view, camera=frame.camera, diameter_mm=2), sheet)
        levels, seen = (
            cv2.resize(each, (_COLUMNS, rows), interpolation=cv2.INTER_AREA)
            for each in (LOG_LEVELS[fine], (fine > 0).astype(np.float32))
        )
        seen = cv2.erode((seen > 0.99).astype(np.float32), np.ones((3, 3), np.uint8))
        weight = _blurred(seen, 3) + 1e-3
        detail = _blurred((levels - _blurred(levels * seen, 3) / weight) * seen, 0.8)
        # Seams, waterlines and streaks run along the pipe, and look the same after any travel.
        detail -= _along(detail) / (_along(seen) + 1e-3)
        seen = cv2.erode(seen, np.ones((5, 5), np.uint8))
        detail *= seen / np.sqrt(_blurred(detail * detail * seen, 3) / weight + _NOISE**2)
        return cls(view, near + _CELL / 2, detail, np.asarray(seen))

    def to_wall(self, column: Any, row: Any) -> tuple[Floats, Floats]:
        return (column + 0.5) * _CELL, self.near + row * _CELL

    @property
    def far(self) -> float:
        return self.near + len(self.detail) * _CELL


@dataclass(frozen=True, eq=False)
class Slide:
    """Where the wall of one strip lies in another."""

    terms: Floats  # the weights of `_terms`, for the change of angle and for that of depth

    @property
    def travel(self) -> float:
        """In radii, forwards."""
        return -float(self.terms[0, 1])

    @property
    def roll(self) -> float:
        return float(self.terms[0, 0])

    def __call__(self, angle: Floats, depth: Floats) -> tuple[Floats, Floats]:
        change = _terms(angle, depth) @ self.terms
        return angle + change[..., 0], depth + change[..., 1]


class Odometer:
    """Give `follow` the frames of one video, in order."""

    def __init__(self) -> None:
        self.position = Position()
        self.strip: Strip | None = None  # of the last frame, if its wall was followed
        self.speed = 0.0  # radii from one frame of the video to the next
        self._key: tuple[Strip, Position] | None = None
        self._index, self._fastest = 0, 0.0
        self._edges: Floats | None = None

    def follow(self, index: int, pixels: Image, view: PipeView | None) -> Position:
        """`view` is None if the frame shows no pipe. The camera is then taken to stand still."""
        frames, self._index, self.strip = index - self._index, index, None
        if view is None:
            return self.position
        frame = SmallFrame.of(to_grey(pixels), view.camera, RING_PIXELS)
        strip = Strip.of(frame, view, self._burnt_in(frame.pixels))
        last, radius = self.position, view.radius_mm
        if self._key is None:
            self._key, self.strip = (strip, last), strip
            return last
        key, start = self._key
        expected = last.travel_mm + self.speed * frames * radius
        slide = find_slide(key, strip, (expected - start.travel_mm) / radius)
        if slide is None:
            doubt = frames * max(self._fastest, 0.02) * radius
            self.position = Position(expected, last.roll, last.guessed_mm + doubt)
        else:
            # A spiral rib or a drift would wind the roll up without end, so it fades.
            roll = start.roll * math.exp(-abs(slide.travel) / 20) + slide.roll
            travel = start.travel_mm + slide.travel * radius
            self.position, self.strip = Position(travel, roll, last.guessed_mm), strip
            self.speed += 0.6 * ((travel - last.travel_mm) / radius / frames - self.speed)
            self._fastest = max(0.98 * self._fastest, abs(self.speed))
        if slide is None or abs(slide.travel + self.speed * frames / 2) > _KEY_RADII:
            self._key = strip, self.position
        return self.position

    def _burnt_in(self, pixels: Image) -> Mask:
        """Where bold edges have stayed as they were: text, a border or a part of the crawler."""
        levels = pixels.astype(np.float32)
        edges = levels - cv2.blur(levels, (5, 5))
        before, self._edges = 0 if self._edges is None else self._edges, edges
        contrast, change = (cv2.blur(np.abs(each), (7, 7)) for each in (edges, edges - before))
        bold = max(4 * float(np.median(contrast[::8, ::8])), _BOLD_LEVELS)
        return np.asarray((contrast > bold) & (change < 0.3 * contrast))


def find_slide(first: Strip, second: Strip, expected: float) -> Slide | None:
    """None if the strips show no wall in common. `expected` is a guess of the travel, in radii."""
    if first.detail.shape != second.detail.shape:
        return None
    shifts = _best_shifts(first, second, expected)
    slide = _fit_slide(first, second, lambda x, _: shifts[x * _SECTORS // _COLUMNS])
    if slide is None:
        return None
    # The first fit brings more of the patches within reach.
    fitted = slide.terms / _CELL
    return _fit_slide(first, second, lambda x, y: _terms(*first.to_wall(x, y)) @ fitted)


def _fit_slide(first: Strip, second: Strip, guess: Guess) -> Slide | None:
    starts, guesses, moves = _track_patches(first, second, guess)
    sectors = (starts[:, 0] * _SECTORS / _COLUMNS).astype(int)
    terms = _terms(*first.to_wall(*starts.T))
    # All but the first term stand for errors of the two poses, which are small.
    ridge = np.diag([1e-6, 0.1, 0.1, 0.3, 0.3, 3, 3])
    misses, fitted = moves - guesses, np.zeros((terms.shape[1], 2))
    for tolerance in (3.0, 2.0, 1.2, 0.8):
        weights = _SECTOR_WEIGHTS[sectors] / (1 + (misses * misses).sum(1) / tolerance**2) ** 2
        fitted = np.linalg.solve((terms.T * weights) @ terms + ridge, (terms.T * weights) @ moves)
        misses = moves - terms @ fitted
    agreeing = np.bincount(sectors[np.hypot(*misses.T) < 1.5], minlength=_SECTORS)
    return Slide(fitted * _CELL) if _SECTOR_WEIGHTS @ (agreeing > 1) >= _FEWEST_SECTORS else None


def _terms(angle: Floats, depth: Floats) -> Floats:
    """A shift, and the waves round the pipe that a wrong offset and a wrong tilt add to it."""
    waves = [wave(angle) * (depth - 2) ** n for n in range(3) for wave in (np.cos, np.sin)]
    return np.stack([np.ones_like(angle), *waves], -1)


def _best_shifts(first: Strip, second: Strip, expected: float) -> Floats:
    """The columns and rows by which each sector's pattern has moved.

    A sector's vote is capped, so a faint pattern all round the pipe outweighs bold text.
    """
    reach, width = round(_LONGEST_STEP / _CELL), _COLUMNS // _SECTORS
    before = _without_rings(first)
    after = np.pad(_without_rings(second), ((0, 0), (_MOST_ROLL, _MOST_ROLL)), "wrap")
    after = np.pad(after, ((reach + _MOST_WAVE, reach + _MOST_WAVE), (0, 0)))
    votes = []
    for sector, weight in enumerate(_SECTOR_WEIGHTS.tolist()):
        left, right = sector * width, (sector + 1) * width
        around = after[:, left : right + 2 * _MOST_ROLL]
        scores = cv2.matchTemplate(around, before[:, left:right], cv2.TM_CCORR)
        scores = cv2.dilate(scores / (scores.std() + 1), np.ones((3, 5), np.uint8))
        votes.append(weight * np.tanh(np.maximum(scores - 1.5, 0) / 3))
    down = np.arange(-reach, reach + 1)
    likely = 1.5 + np.exp(-(((down * _CELL + expected) / _SURPRISE) ** 2))

    def tally(wave: NDArray[np.intp]) -> tuple[float, Floats]:
        total = sum(votes[n][row:][: len(down)] for n, row in enumerate(wave + _MOST_WAVE))
        _, best, _, (column, row) = cv2.minMaxLoc(total * likely[:, None])
        shifts = np.c_[np.full(_SECTORS, column - _MOST_ROLL), down[row] + wave]
        return best * (1 - 0.02 * wave.max()), shifts.astype(np.float32)

    return max(map(tally, _waves()), key=lambda each: each[0])[1]


def _without_rings(strip: Strip) -> Floats:
    """One rib looks like the next, so most of what goes all the way round is left out."""
    rings = strip.detail.sum(1, keepdims=True) / (strip.seen.sum(1, keepdims=True) + 1)
    return np.asarray(strip.detail - 0.8 * rings * strip.seen)


@cache
def _waves() -> list[NDArray[np.intp]]:
    """The rows by which errors of the poses may move each sector."""
    turn = (np.arange(_SECTORS) + 0.5) * (math.tau / _SECTORS)
    steps = range(-_MOST_WAVE, _MOST_WAVE + 1, 2)
    sizes = [(a, b) for a in steps for b in steps if math.hypot(a, b) < _MOST_WAVE + 0.5]
    return [np.rint(a * np.cos(turn) + b * np.sin(turn)).astype(np.intp) for a, b in sizes]


def _track_patches(first: Strip, second: Strip, guess: Guess) -> tuple[Floats, Floats, Floats]:
    """For each patch that is found again: its place, its guessed move and its true one."""
    rows, margin = len(first.detail), _MOST_ROLL + _PATCH
    y, x = np.mgrid[_SPACING // 2 : rows : _SPACING, 0:_COLUMNS:_SPACING].reshape(2, -1)
    shift = guess(x, y).astype(np.float32)
    to_x, to_y = (x + shift[:, 0].astype(int)) % _COLUMNS, y + shift[:, 1].astype(int)
    whole = [cv2.blur(each.seen, (_PATCH, _PATCH), borderType=0) > 0.8 for each in (first, second)]
    usable = whole[0][y, x] & whole[1][to_y.clip(0, rows - 1), to_x]
    starts, shift = np.c_[x + margin, y][usable].astype(np.float32), shift[usable]
    if not len(starts):
        return starts, shift, shift
    before, after = (
        cv2.convertScaleAbs(np.pad(each.detail, ((0, 0), (margin, margin)), "wrap"), None, 36, 128)
        for each in (first, second)
    )
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, starts, starts + shift, None, None, (_PATCH, _PATCH), 1,
        (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05), cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    old, new = _patches(before, starts), _patches(after, ends)
    likeness = (old * new).sum(1) / np.sqrt((old * old).sum(1) * (new * new).sum(1) + 1)
    alike = found.ravel().astype(bool) & (likeness > _LEAST_LIKENESS)
    return starts[alike] - (margin, 0), shift[alike], (ends - starts)[alike]


def _patches(image: Any, centres: Any) -> Floats:
    """A row for each patch, less its mean."""
    y, x = (np.indices((_PATCH, _PATCH), np.float32) - _PATCH // 2).reshape(2, -1)
    values = cv2.remap(image, centres[:, :1] + x, centres[:, 1:] + y, cv2.INTER_LINEAR, None, 1)
    return np.asarray(values - values.mean(1, np.float32, keepdims=True))


def _along(values: Any) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (1, 21), 0, None, 4, cv2.BORDER_CONSTANT))


def _blurred(values: Any, spread: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (2 * round(2.5 * spread) + 1,) * 2, spread))
