"""Draws a scene: casts a ray for each pixel, shades what it meets, and exposes the result."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pvc_host.pipe.camera import Camera, Floats, Image, Mask
from pvc_models.sim.casting import Hits, bounding_box, cast, column, dot, transform
from pvc_models.sim.lighting import Lighting
from pvc_models.sim.obstacles import Cutout, dented
from pvc_models.sim.route import Viewpoint
from pvc_models.sim.sampling import Colour, log_uniform
from pvc_models.sim.scene import Floor, Scene, Stone
from pvc_models.sim.sensor import SensorModel

_LUMA = (0.299, 0.587, 0.114)
_NEAR_WALL_RADII = 2.5


@dataclass(frozen=True, eq=False)
class Shot:
    image: Image  # RGB, or rows by columns if grey
    masks: tuple[Mask, ...]  # the pixels whose centres see each of the scene's defects
    hidden: tuple[bool, ...]  # whether something covers a part of each defect


def render(
    scene: Scene,
    camera: Camera,
    eye: Viewpoint,
    lighting: Lighting,
    sensor: SensorModel,
    rng: np.random.Generator,
    grey: bool = False,
) -> Shot:
    """One frame. `rng` gives only what changes between frames: noise and floating particles."""
    painter = _Painter(scene, camera, eye, lighting, grey)
    rays = transform(eye.axes, _unit_rays(camera))
    hits = cast(scene.route.tubes, eye.position, rays)
    if scene.dents or scene.waviness:
        hits = dented(hits, rays, scene.route.radius, scene.dents, scene.waviness)
    radiance, masks = painter.wall(hits, rays, eye.position)
    reach = hits.reach.copy()
    if scene.floor:
        painter.floor(scene.floor, rays, reach, radiance)
    for stone in scene.stones:
        painter.stone(stone, rays, reach, radiance)
    if scene.material.glints:
        painter.glints(reach, radiance, rng)
    for cutout in scene.cutouts:
        painter.cutout(cutout, rays, reach, radiance)
    painter.murk(reach, radiance, rng)
    clear = reach >= hits.reach
    return Shot(
        sensor.develop(radiance, rng),
        tuple(mask & clear for mask in masks),
        tuple(bool((mask & ~clear).any()) for mask in masks),
    )


@lru_cache(maxsize=2)
def _unit_rays(camera: Camera) -> Floats:
    v, u = np.indices((camera.height, camera.width), np.float32)
    rays = np.stack([*camera.rays(u, v), np.ones_like(u)])
    return np.asarray(rays / np.sqrt(dot(rays, rays)))


@dataclass
class _Painter:
    """Shades each kind of surface. Those in front of the wall update `reach` and `radiance`."""

    scene: Scene
    camera: Camera
    eye: Viewpoint
    lighting: Lighting
    grey: bool

    def wall(self, hits: Hits, rays: Floats, origin: Floats) -> tuple[Floats, list[Mask]]:
        scene, material, radius = self.scene, self.scene.material, self.scene.route.radius
        reach, along = hits.reach / radius, hits.distance / radius
        across_blur = reach / self.camera.fx
        along_blur = across_blur / np.maximum(np.abs(dot(rays, hits.normal)), 0.01)
        place = hits.angle, along, across_blur, along_blur
        patterns = [layer.sample(*place) for layer, _ in material.layers]
        stain = material.stain.sample(*place)
        shade = np.exp(sum(p * c for p, (_, c) in zip(patterns, material.layers, strict=True)))
        slope = patterns[0] * material.relief
        if scene.route.joints or material.rib_pitch or material.banding:
            ring_shade, ring_slope = self._rings(along, along_blur)
            worn = np.clip(1 - 0.3 * stain, 0.1, 1.2)
            shade *= np.maximum(1 + ring_shade * worn, 0.03)
            slope += ring_slope * worn
        seam_angle, seam_width, seam_contrast = material.seam
        if seam_contrast:
            shade *= 1 + seam_contrast * np.maximum(
                1 - abs(hits.angle - seam_angle) / seam_width, 0
            )
        if material.tide_mark:
            stain += material.tide_mark * np.clip(2 * np.abs(hits.angle) - 3.6, 0, 1)
        stained = np.clip((stain - material.stain_level) * material.stain_edge + 0.5, 0, 1)
        clean = self._colour(material.colour)
        albedo = (clean + (self._colour(material.stain_colour) - clean) * stained) * shade
        masks = [
            d.covers(hits.angle, hits.distance, radius) & ~hits.open_end for d in scene.defects
        ]
        for defect, mask in zip(scene.defects, masks, strict=True):
            np.copyto(albedo, self._colour(defect.colour), where=mask)
        normal = (hits.normal - hits.forward * slope) / np.sqrt(1 + slope * slope)
        points = rays * reach + column((origin - self.eye.position) / radius)
        diffuse, mirrored = self.lighting.shine(self.eye, points, normal, material.shininess)
        if self.lighting.bounce:
            diffuse += self.lighting.bounced(dot(points, hits.forward))
        radiance = albedo * diffuse + mirrored * (material.gloss * (1 - stained))
        self._far_end(hits, points, albedo, shade * (1 - stained), radiance)
        return radiance, masks

    def floor(self, floor: Floor, rays: Floats, reach: Floats, radiance: Floats) -> None:
        radius = self.scene.route.radius
        height = radius * (1 - floor.depth) - float(self.eye.position[1])
        seen = rays[1] * reach > height
        if height <= 0 or not seen.any():
            return
        box = bounding_box(seen)
        rays = rays[(..., *box)]
        down = np.maximum(rays[1], 1e-3)
        near = height / down
        points = rays * (near / radius)
        x, _, z = points + column(self.eye.position / radius)
        blur = near / (radius * self.camera.fx)
        pattern = floor.layer.sample(x, z, blur, blur / down) * floor.contrast
        diffuse, _ = self.lighting.shine(self.eye, points, column((0, -1, 0)), 1)
        light = self._colour(floor.colour) * (diffuse * np.exp(pattern))
        if floor.mirror:
            # A reflection is the view of a camera as far below the surface as this one is above.
            origin = self.eye.position + np.array([0, 2 * height, 0])
            bounced = rays * column((1, -1, 1))
            mirrored = cast(self.scene.route.tubes, origin, bounced, near)
            ripple = np.maximum(1 + 2 * pattern, 0)
            share = floor.mirror * (1 - down) ** 2 * ripple
            light += self.wall(mirrored, bounced, origin)[0] * share
        np.copyto(radiance[(..., *box)], light, where=seen[box])
        np.copyto(reach[box], near, where=seen[box])

    def stone(self, stone: Stone, rays: Floats, reach: Floats, radiance: Floats) -> None:
        towards = stone.centre - self.eye.position
        far, size = math.hypot(*towards), float(stone.radii.max())
        if not 1.5 * size < far < size * self.camera.fx:
            return
        around = dot(rays, column(towards / far)) > math.sqrt(1 - (size / far) ** 2)
        if not around.any():
            return
        box = bounding_box(around)
        rays, radii = rays[(..., *box)], column(stone.radii)
        squeezed, centre = rays / radii, column(towards) / radii
        square = dot(squeezed, squeezed)
        middle = dot(squeezed, centre) / square
        half_squared = middle * middle - (dot(centre, centre) - 1) / square
        near = middle - np.sqrt(np.maximum(half_squared, 0))
        normal = squeezed * near - centre
        blur = near / (self.camera.fx * size)
        lumps = self.scene.material.stain.sample(normal[0] + size, normal[1], blur, blur)
        seen = (
            (half_squared * square > 0.15 + 0.15 * lumps) & (half_squared > 0) & (near < reach[box])
        )
        points = rays * (near / self.scene.route.radius)
        diffuse, _ = self.lighting.shine(self.eye, points, normal, 1)
        light = self._colour(stone.colour) * (diffuse * np.exp(0.4 * lumps) * 0.6)
        np.copyto(radiance[(..., *box)], light, where=seen)
        np.copyto(reach[box], near, where=seen)

    def cutout(self, cutout: Cutout, rays: Floats, reach: Floats, radiance: Floats) -> None:
        camera, radius = self.camera, self.scene.route.radius
        x, y, depth = ((cutout.centre - self.eye.position) @ self.eye.axes).tolist()
        if depth < 0.5 * radius:
            return
        scale = np.array([camera.fx, camera.fy]) / depth
        paths = [
            (path + np.array([x, y])) * scale + (camera.cx, camera.cy) for path in cutout.paths
        ]
        corners = np.concatenate(paths)
        left, top = np.maximum(corners.min(0) - 2, 0).astype(int).tolist()
        right, bottom = np.maximum(corners.max(0) + 3, 0).astype(int).tolist()
        box = np.s_[top:bottom, left:right]
        if not reach[box].size:
            return
        cover, faces = np.zeros((2, *reach[box].shape), np.uint8)
        fixed = [np.rint(16 * (path - (left, top))).astype(np.int32) for path in paths]
        if width := cutout.thickness * float(scale[0]):
            ink = (255 * min(width, 1),)
            cv2.polylines(cover, fixed, False, ink, max(round(width), 1), cv2.LINE_AA, 4)
        else:
            cv2.fillPoly(cover, fixed[:1], (255,), cv2.LINE_AA, 4)
            for face, path in zip(fixed[1:], cutout.paths[1:], strict=True):
                # Faces that look down are in shadow.
                lower = float(path[:, 1].mean() / np.abs(cutout.paths[0]).max())
                cv2.fillPoly(faces, [face], (90 + 280 * lower,), cv2.LINE_8, 4)
        far, rays = math.hypot(x, y, depth), rays[(..., *box)]
        points = rays * (far / radius)
        flat = np.zeros(cover.shape, np.float32)
        lumps = self.scene.material.stain.sample(2 * points[0], 2 * points[1], flat, flat)
        diffuse, _ = self.lighting.shine(self.eye, points, -rays, 1)
        light = self._colour(cutout.colour) * diffuse * np.exp(0.4 * lumps - faces / 128 - 0.5)
        share = cover * (far < reach[box]) / np.float32(255)
        radiance[(..., *box)] += (light - radiance[(..., *box)]) * share
        np.copyto(reach[box], far, where=share > 0.5)

    def glints(self, reach: Floats, radiance: Floats, rng: np.random.Generator) -> None:
        """Drops on a wet wall, which flash where the wall is near and already bright."""
        lit = radiance[0] / (radiance[0].mean() + 1e-12)
        chance = (
            self.scene.material.glints * np.minimum(lit, 3) * (reach < 6 * self.scene.route.radius)
        )
        drops = (rng.random(reach.shape, np.float32) < chance).astype(np.float32)
        radiance *= 1 + cv2.GaussianBlur(drops, (3, 3), 0.5) * log_uniform(rng, 2, 12)

    def murk(self, reach: Floats, radiance: Floats, rng: np.random.Generator) -> None:
        scene = self.scene
        if scene.murk:
            clear = np.exp(np.maximum(reach * (-scene.murk / scene.route.radius), -30))
            radiance *= clear
            radiance += self._colour(scene.murk_colour) * self._near_wall_light * (1 - clear)
        if scene.particles:
            specks = np.zeros(reach.shape, np.uint8)
            for _ in range(scene.particles):
                x, y = rng.integers(16 * self.camera.width), rng.integers(16 * self.camera.height)
                size = round(16 * self.camera.width * log_uniform(rng, 0.001, 0.008))
                shade = (log_uniform(rng, 20, 255),)
                cv2.circle(specks, (int(x), int(y)), size, shade, cv2.FILLED, cv2.LINE_AA, 4)
            radiance += specks * np.float32(self._near_wall_light / 150)

    @property
    def _near_wall_light(self) -> float:
        """About how bright the wall near the camera is: the unit for light from elsewhere."""
        power = sum(lamp.power for lamp in self.lighting.lamps)
        reflectance = float(np.dot(self.scene.material.colour, _LUMA))
        return float(power * reflectance / _NEAR_WALL_RADII ** (self.lighting.falloff + 1))

    def _far_end(
        self, hits: Hits, points: Floats, albedo: Floats, polish: Floats, radiance: Floats
    ) -> None:
        route, level = self.scene.route, self.scene.daylight * self._near_wall_light
        if self.scene.cap and hits.open_end.any():
            self._cap(self.scene.cap, hits, points, polish, radiance)
            return
        if not level:
            np.copyto(radiance, 0, where=hits.open_end)
            return
        sky = self._colour((0.85, 1.0, 1.1)) * level
        to_end = (route.length - hits.distance) / route.radius
        radiance += albedo * sky * (0.6 / (1 + 0.5 * to_end * to_end))
        radiance += sky * self._sheen(hits, polish)
        if hits.open_end.any():
            box = bounding_box(hits.open_end)
            x, y, _ = points[(..., *box)]
            outside = self.scene.material.stain.sample(x * 0.5, y * 0.5, x * 0, x * 0)
            np.copyto(radiance[(..., *box)], sky * np.exp(0.7 * outside), where=hits.open_end[box])

    def _cap(
        self, colour: Colour, hits: Hits, points: Floats, polish: Floats, radiance: Floats
    ) -> None:
        box = bounding_box(hits.open_end)
        points, end = points[(..., *box)], hits.open_end[box]
        diffuse, _ = self.lighting.shine(self.eye, points, -hits.forward[(..., *box)], 1)
        marks = self.scene.material.stain.sample(points[0], points[1], 0 * diffuse, 0 * diffuse)
        radiance += self._colour(colour) * diffuse[end].mean() * self._sheen(hits, polish)
        light = self._colour(colour) * diffuse * np.exp(0.15 * marks)
        np.copyto(radiance[(..., *box)], light, where=end)

    def _sheen(self, hits: Hits, polish: Floats) -> Floats:
        """At a grazing angle, the last two thirds of a smooth pipe mirror its end."""
        ahead = np.minimum((self.scene.route.length - hits.distance) / (hits.reach + 1e-6), 6)
        return np.asarray(0.6 * self.scene.material.gloss * polish * np.exp(-ahead * ahead))

    def _rings(self, along: Floats, blur: Floats) -> tuple[Floats, Floats]:
        distances, *sums = self.scene.ring_sums
        half = np.maximum(blur, 0.01) / 2
        ends = np.stack([along + half, along - half])
        shade, slope = (
            np.subtract(*np.interp(ends, distances, running)).astype(np.float32) / (2 * half)
            for running in sums
        )
        return shade, slope

    def _colour(self, colour: Colour) -> Floats:
        return column((float(np.dot(colour, _LUMA)),) if self.grey else colour)
