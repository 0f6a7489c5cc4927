"""A pipe network, laid out along the way that a camera travels through it."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import Pose

# Sides of the pipe, in degrees clockwise from the top, looking forwards.
UP, RIGHT, DOWN, LEFT = 0.0, 90.0, 180.0, 270.0
_FACET_DEG = 15
_ARM_RADII = 30


@dataclass(frozen=True, eq=False)
class Tube:
    """A straight piece between two planes. The inside of a network is the union of its tubes."""

    start: Floats
    axes: Floats  # columns: right, down and forwards
    length: float
    radius: float
    distance: float  # along the route, at `start`; it places the texture and the joints
    first_normal: Floats  # of the end planes, pointing forwards; they lean in an elbow
    last_normal: Floats
    rounding: Floats  # stretches `axes` so that an oval section becomes a circle

    @property
    def end(self) -> Floats:
        return np.asarray(self.start + self.length * self.axes[:, 2])


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where a camera is in the world."""

    position: Floats
    axes: Floats  # columns: the image's right, its down and the optical axis


@dataclass(frozen=True)
class Joint:
    distance: float
    gap: float  # the dark groove's width
    socket: float  # the length of the sleeve after it, which has another shade


class Route:
    """Pieces are added one after another: `Route(110).straight(400).elbow(90, LEFT).straight(900)`.

    `length` is the distance travelled so far, so reading it between calls locates each feature.
    An oval pipe is wider than `diameter_mm` by the share `ovality` towards the side `widest`, and
    narrower by as much across that.
    """

    def __init__(self, diameter_mm: float, ovality: float = 0.0, widest: float = RIGHT) -> None:
        self.radius = diameter_mm / 2
        self.length = 0.0
        self.tubes: list[Tube] = []
        self.joints: list[Joint] = []
        self._way: list[Tube] = []
        self._position: Floats = np.zeros(3)
        self._axes: Floats = np.eye(3)
        turn = cv2.Rodrigues(np.array([0, 0, math.radians(widest)]))[0]
        self._rounding = turn @ np.diag([1 / (1 - ovality), 1 / (1 + ovality), 1]) @ turn.T

    def straight(self, length_mm: float) -> Self:
        last = self.tubes[-1] if self.tubes else None
        ahead = self._axes[:, 2]
        if last and last is self._way[-1] and last.first_normal @ ahead > 1 - 1e-9:
            # Lengthening the last tube is cheaper to draw than adding another.
            self.tubes[-1] = self._way[-1] = replace(last, length=last.length + length_mm)
            self._position, self.length = self.tubes[-1].end, self.length + length_mm
        else:
            self._advance(length_mm, self._axes, ahead, ahead)
        return self

    def joint(self, gap_mm: float = 4.0, socket_mm: float = 0.0, ahead_mm: float = 0.0) -> Self:
        """A joint here, or `ahead_mm` further on."""
        self.joints.append(Joint(self.length + ahead_mm, gap_mm, socket_mm))
        return self

    def elbow(self, angle_deg: float, side: float, bend_radii: float = 2.0) -> Self:
        """A bend towards `side`, whose centre line has a radius of `bend_radii` pipe radii."""
        facets = max(1, math.ceil(angle_deg / _FACET_DEG))
        half = angle_deg / facets / 2
        chord = 2 * bend_radii * self.radius * math.sin(math.radians(half))
        for _ in range(facets):
            before, middle = self._axes, _turned(self._axes, side, half)
            self._axes = _turned(middle, side, half)
            self._advance(chord, middle, before[:, 2], self._axes[:, 2])
        return self

    def branch(
        self, side: float, angle_deg: float = 90.0, size: float = 1.0, enter: bool = False
    ) -> Self:
        """A side pipe, `size` times as wide, whose axis meets ours here. `enter` turns into it."""
        turned = _turned(self._axes, side, angle_deg)
        if enter:
            self._arm(self._axes, 1.0)
            self._axes = turned
            self._advance(self.radius, turned, turned[:, 2], turned[:, 2])
        else:
            self._arm(turned, size)
        return self

    def tee(self, side: float = LEFT) -> Self:
        """The pipe ends in one that crosses it here, and the route goes on towards `side`."""
        self._arm(_turned(self._axes, side, -90), 1.0)
        self._axes = _turned(self._axes, side, 90)
        self._advance(self.radius, self._axes, self._axes[:, 2], self._axes[:, 2])
        return self

    def place(self, distance_mm: float, pose: Pose, roll_deg: float = 0.0) -> Viewpoint:
        """A camera on the route. The pipe's top lies `roll_deg` clockwise in its image."""
        index = bisect_right(self._way, distance_mm, key=lambda tube: tube.distance)
        tube = self._way[max(index - 1, 0)]
        rolled = tube.axes @ cv2.Rodrigues(np.array([0, 0, -math.radians(roll_deg)]))[0]
        local = pose.offset_x * self.radius, pose.offset_y * self.radius
        position = tube.start + rolled @ (*local, distance_mm - tube.distance)
        return Viewpoint(position, rolled @ pose.rotation.T)

    def _advance(self, length: float, axes: Floats, first: Floats, last: Floats) -> None:
        tube = Tube(
            self._position, axes, length, self.radius, self.length, first, last, self._rounding
        )
        self.tubes.append(tube)
        self._way.append(tube)
        self._position, self.length = tube.end, self.length + length

    def _arm(self, axes: Floats, size: float) -> None:
        """A pipe off the route. Its distances are negative, where the route has no joints."""
        length, ahead = _ARM_RADII * self.radius, axes[:, 2]
        distance = -length - 7 * self.radius * len(self.tubes)
        arm = Tube(
            self._position, axes, length, size * self.radius, distance, ahead, ahead, np.eye(3)
        )
        self.tubes.append(arm)


def _turned(axes: Floats, side: float, angle_deg: float) -> Floats:
    towards = math.radians(side)
    pivot = np.array([math.cos(towards), math.sin(towards), 0.0])
    return np.asarray(axes @ cv2.Rodrigues(pivot * math.radians(angle_deg))[0])
