"""Where rays from one point leave a union of tubes. Vectors have the shape (3, rows, columns)."""

from dataclasses import dataclass

import numpy as np

from pvc_host.pipe.camera import Floats, Mask
from pvc_models.sim.route import Tube

_SEAM = 2e-3  # of a radius: tubes that come this close are joined
_SIGHT_RADII = 45


@dataclass
class Hits:
    reach: Floats  # along each unit ray
    normal: Floats  # into the pipe
    forward: Floats  # the direction of the tube that was hit
    angle: Floats  # clockwise from that tube's top, -pi to pi
    distance: Floats  # along the route
    open_end: Mask  # the ray left through an end, and met no wall


def dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(first[0] * second[0] + first[1] * second[1] + first[2] * second[2])


def transform(matrix: Floats, vectors: Floats) -> Floats:
    flat = matrix.astype(np.float32) @ vectors.reshape(3, -1)
    return np.asarray(flat.reshape(len(matrix), *vectors.shape[1:]))


def column(values: Floats | tuple[float, ...]) -> Floats:
    """One vector or colour, shaped to broadcast over an image of them."""
    return np.asarray(values, np.float32)[:, None, None]


def cast(tubes: list[Tube], origin: Floats, rays: Floats, begin: Floats | float = 0.0) -> Hits:
    """Follow each ray from `begin`, from tube to overlapping tube, until it is in none."""
    tubes = _in_sight(tubes, origin)
    spans = [_Span(tube, origin, rays) for tube in tubes]
    reach = np.zeros(rays.shape[1:], np.float32) + begin
    owner = np.zeros(reach.shape, np.uint8)
    seam = _SEAM * tubes[0].radius
    # Tubes are sorted by nearness, so a second pass is enough for those met out of order.
    for _ in range(1 if len(spans) == 1 else 2):
        for index, span in enumerate(spans):
            inside = (span.enter <= reach + seam) & (span.leave > reach)
            np.copyto(reach, span.leave, where=inside)
            np.copyto(owner, index, where=inside)
    hits = spans[0].hits(reach, np.s_[:, :])
    for index, span in enumerate(spans[1:], 1):
        if (mine := owner == index).any():
            box = bounding_box(mine)
            for name, values in vars(span.hits(reach, box)).items():
                np.copyto(getattr(hits, name)[(..., *box)], values, where=mine[box])
    return hits


def bounding_box(mask: Mask) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _in_sight(tubes: list[Tube], origin: Floats) -> list[Tube]:
    def gap(tube: Tube) -> float:
        x, y, z = ((origin - tube.start) @ tube.axes).tolist()
        return float((x * x + y * y + max(-z, z - tube.length, 0) ** 2) ** 0.5)

    nearest_first = sorted((gap(tube), index) for index, tube in enumerate(tubes))
    return [tubes[i] for far, i in nearest_first[:255] if far < _SIGHT_RADII * tubes[i].radius]


class _Span:
    """The stretch of each ray that lies inside one tube, which is convex."""

    def __init__(self, tube: Tube, origin: Floats, rays: Floats) -> None:
        self.tube = tube
        self.axes = tube.axes @ tube.rounding
        self.origin = ((origin - tube.start) @ self.axes).tolist()
        parts = transform(np.vstack([self.axes.T, -tube.first_normal, tube.last_normal]), rays)
        self.rays = parts[:3]
        (x, y, _), (from_x, from_y, _) = self.rays, self.origin
        square = x * x + y * y + 1e-12
        middle = (x * -from_x - y * from_y) / square
        half_squared = middle * middle + (tube.radius**2 - from_x**2 - from_y**2) / square
        half = np.sqrt(np.maximum(half_squared, 0))
        self.wall = middle + half
        self.enter, self.leave = middle - half, self.wall.copy()
        for outward, room in (
            (parts[3], (origin - tube.start) @ tube.first_normal),
            (parts[4], (tube.end - origin) @ tube.last_normal),
        ):
            crossing = float(room) / (outward + 1e-12)
            leaving = outward >= 0
            np.minimum(self.leave, crossing, out=self.leave, where=leaving)
            np.maximum(self.enter, crossing, out=self.enter, where=~leaving)
        np.copyto(self.leave, -1, where=self.leave <= self.enter)

    def hits(self, reach: Floats, box: tuple[slice, slice]) -> Hits:
        tube, reach = self.tube, reach[box]
        local = self.rays[(..., *box)] * reach + column(self.origin)
        x, y, z = local
        forward = np.empty_like(local)
        forward[:] = column(tube.axes[:, 2])
        inward = self.axes * (-1 / tube.radius, -1 / tube.radius, 0)
        normal = transform(inward, local)
        if (bend := tube.last_normal - tube.first_normal).any():
            # An elbow's facets are shaded as the smooth bend that they stand for.
            forward += column(bend) * (np.clip(z / tube.length, 0, 1) - 0.5)
            normal -= forward * dot(normal, forward)
        open_end = reach < self.wall[box] - _SEAM * tube.radius
        return Hits(reach, normal, forward, np.arctan2(x, -y), z + tube.distance, open_end)
