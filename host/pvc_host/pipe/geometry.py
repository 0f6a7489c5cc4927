"""A camera inside a cylinder: from the wall to pixels and back.

The pipe's frame has z along the axis, with the camera at z = 0. It is the camera's frame turned by
the shortest rotation that takes the optical axis onto the pipe's, so "up" stays the image's top.
A point on the wall is an angle, clockwise from the top in radians, and a depth along the axis.
On an oval wall, the angle is the way round the wall over the mean radius, so lengths stay true.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe.camera import Camera, Floats

DIAMETER_RANGE_MM = (1.0, 20_000.0)
MAX_OFFSET = 0.95
MAX_OVALITY = 0.3
Place = TypeVar("Place", float, Floats)
_RING_DEPTHS = np.array([1.0, 1.5, 2, 3, 4, 6])  # in radii


@dataclass(frozen=True)
class Pose:
    """The four unknowns. Roll and travel along the axis change nothing, so they are left out."""

    axis_x: float = 0.0  # the ray to the vanishing point: tangents of the two tilts
    axis_y: float = 0.0
    offset_x: float = 0.0  # the camera's place, right of and below the axis, in radii
    offset_y: float = 0.0

    @classmethod
    def from_vector(cls, vector: Floats) -> Self:
        """The pose of four numbers, with the camera kept inside the pipe."""
        axis_x, axis_y, offset_x, offset_y = map(float, vector)
        inside = MAX_OFFSET / max(math.hypot(offset_x, offset_y), MAX_OFFSET)
        return cls(axis_x, axis_y, offset_x * inside, offset_y * inside)

    @classmethod
    def from_pixel(
        cls, camera: Camera, vanishing_point: tuple[float, float], offset: tuple[float, float]
    ) -> Self:
        x, y = camera.rays(np.array(vanishing_point[:1], float), np.array(vanishing_point[1:]))
        return cls.from_vector(np.array([x[0], y[0], *offset]))

    @property
    def vector(self) -> Floats:
        return np.array([self.axis_x, self.axis_y, self.offset_x, self.offset_y])

    @property
    def tilt_deg(self) -> tuple[float, float]:
        """How far the pipe's axis points right of, and below, the optical axis."""
        return math.degrees(math.atan(self.axis_x)), math.degrees(math.atan(self.axis_y))

    @cached_property
    def rotation(self) -> Floats:
        """Takes directions in the pipe's frame to the camera's."""
        z = 1 / math.sqrt(1 + self.axis_x**2 + self.axis_y**2)
        x, y, k = self.axis_x * z, self.axis_y * z, 1 / (1 + z)
        return np.array(
            [[1 - k * x * x, -k * x * y, x], [-k * x * y, 1 - k * y * y, y], [-x, -y, z]]
        )

    def turned(self, turn: Floats) -> Self:
        """The pose for a turned or mirrored camera. `turn` takes directions to that camera."""
        axes = turn @ self.rotation
        axis = axes[:2, 2] / max(axes[2, 2], 1e-3)
        offset = Pose(*axis).rotation.T @ axes @ (self.offset_x, self.offset_y, 0)
        return self.from_vector(np.array([*axis, *offset[:2]]))

    def vanishing_point(self, camera: Camera) -> tuple[float, float]:
        u, v = camera.pixels(np.array([self.axis_x]), np.array([self.axis_y]))
        return float(u[0]), float(v[0])


def rotate(
    rotation: Floats, x: Floats, y: Floats, z: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Turn directions whose parts broadcast against each other, keeping their precision."""
    first, second, third = (a * x + b * y + c * z for a, b, c in rotation.tolist())
    return first, second, third


def turned_rays(
    rotation: Floats, x: Floats, y: Floats, z: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """The rays of turned directions; NaN for those that end up pointing backwards."""
    x, y, forward = rotate(rotation, x, y, z)
    scale = 1 / np.where(forward > 1e-6, forward, np.nan)
    return x * scale, y * scale


def check_diameter(diameter_mm: float) -> float:
    low, high = DIAMETER_RANGE_MM
    if not low <= diameter_mm <= high:
        raise Refusal(f"the pipe's diameter must be {low:g} to {high:g} mm, not {diameter_mm:g}")
    return diameter_mm


@dataclass(frozen=True)
class PipeView:
    """A lens, its pose and the pipe's inner diameter: all that ties pixels to millimetres."""

    camera: Camera
    pose: Pose
    diameter_mm: float
    oval: tuple[float, float] = (0.0, 0.0)
    """The shares by which the pipe is stretched to the right, and down to the right. Across
    each of those directions it is squeezed by as much."""

    @property
    def vector(self) -> Floats:
        """The pose's four numbers, and the oval's two."""
        return np.concatenate([self.pose.vector, self.oval])

    def at(self, vector: Floats) -> Self:
        """This view with another `vector`."""
        a, b = (vector[4:] * (MAX_OVALITY / max(math.hypot(*vector[4:]), MAX_OVALITY))).tolist()
        return replace(self, pose=Pose.from_vector(vector[:4]), oval=(a, b))

    @property
    def radius_mm(self) -> float:
        return self.diameter_mm / 2

    def project(self, angle: Floats, depth_mm: Floats, out: float = 1.0) -> tuple[Floats, Floats]:
        """The pixels of points on the wall, or `out` radii from the axis; NaN for those unseen."""
        angle = angle - self._lead(angle - self._lead(angle))
        x, y = self._stretched(out * np.sin(angle), -out * np.cos(angle))
        x, y = x - self.pose.offset_x, y - self.pose.offset_y
        return self.camera.pixels(*turned_rays(self.pose.rotation, x, y, depth_mm / self.radius_mm))

    def back_project(self, u: Floats, v: Floats) -> tuple[Floats, Floats]:
        """The angle (0 to 2 pi) and the depth in millimetres of the wall at each pixel."""
        x, y, z = self._on_circle(*self.camera.rays(u, v))
        angle = np.arctan2(x, -y)
        return (angle + self._lead(angle)) % math.tau, z * self.radius_mm

    def wall_points(self, ray_x: Floats, ray_y: Floats) -> tuple[Floats, Floats, Floats]:
        """Where rays meet the wall, in the pipe's frame and in radii."""
        x, y, z = self._on_circle(ray_x, ray_y)
        return *self._stretched(x, y), z

    def ring_directions(self, ray_x: Floats, ray_y: Floats) -> tuple[Floats, Floats]:
        """The way round the wall where rays meet it, in the pipe's frame."""
        x, y, _ = self._on_circle(ray_x, ray_y)
        return self._stretched(-y, x)

    def _on_circle(self, ray_x: Floats, ray_y: Floats) -> tuple[Floats, Floats, Floats]:
        """`wall_points`, in a space that is squeezed until the pipe is round."""
        x, y, z = rotate(self.pose.rotation.T, ray_x, ray_y, 1.0)
        x, y = self._rounded(x, y)
        offset_x, offset_y = self._rounded(self.pose.offset_x, self.pose.offset_y)
        outward = x * offset_x + y * offset_y
        room = max(1 - offset_x**2 - offset_y**2, 1e-3)
        reach = room / (outward + np.sqrt(outward**2 + (x * x + y * y) * room) + 1e-12)
        return offset_x + reach * x, offset_y + reach * y, reach * z

    def _stretched(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        a, b = self.oval
        return ((1 + a) * x + b * y, b * x + (1 - a) * y) if a or b else (x, y)

    def _rounded(self, x: Place, y: Place) -> tuple[Place, Place]:
        a, b = self.oval
        area = 1 - a * a - b * b
        return (((1 - a) * x - b * y) / area, ((1 + a) * y - b * x) / area) if a or b else (x, y)

    def _lead(self, angle: Floats) -> Floats | float:
        """How far the way round an oval is ahead of the angle on the circle that it came from."""
        a, b = self.oval
        return (a * np.sin(2 * angle) - b * np.cos(2 * angle)) / 2 if a or b else 0.0


def refit_pose(pose: Pose, old: Camera, new: Camera) -> Pose:
    """The pose for another lens that keeps the vanishing point and the rings on their pixels."""
    u, v = PipeView(old, pose, 2).project(np.linspace(0, math.tau, 48), _RING_DEPTHS[:, None])
    rings = [
        (x[seen], y[seen]) for x, y, seen in zip(u, v, old.sees(u, v), strict=True) if any(seen)
    ]
    point, offset = pose.vanishing_point(old), pose.vector[2:]

    def through_new(offset: Floats) -> Pose:
        return Pose.from_pixel(new, point, (offset[0], offset[1]))

    def waviness(offset: Floats) -> Floats:
        view = PipeView(new, through_new(offset), 2)
        nearness = [1 / view.back_project(*ring)[1] for ring in rings]
        return np.concatenate([ring - ring.mean() for ring in nearness])

    for _ in range(3 if rings else 0):  # Gauss-Newton
        now = waviness(offset)
        slopes = np.array([(waviness(offset + step) - now) / 1e-4 for step in 1e-4 * np.eye(2)])
        offset = offset - np.linalg.lstsq(slopes.T, now)[0]
    return through_new(offset)


def clock_position(angle: float, roll_deg: float = 0.0) -> str:
    """An angle as a clock's time. `roll_deg` is how far clockwise the pipe's top appears."""
    minutes = round((math.degrees(angle) - roll_deg) * 2) % 720
    return f"{minutes // 60 or 12}:{minutes % 60:02d}"
