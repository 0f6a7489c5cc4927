"""What a miniature sewer robot sees: stills of each feature, and drives through a network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pvc_host.pipe.camera import Camera
from pvc_host.pipe.geometry import Pose
from pvc_models import sim
from pvc_models.scenes import sewers
from pvc_models.scenes.clutter import add_clutter
from pvc_models.sim.sampling import log_uniform, sometimes
from pvc_models.type_aliases import Pixels

LABELS = ("elbow", "joint", "left_turn", "plain", "right_turn", "t_junction")
FEATURES = tuple(label for label in LABELS if label != "plain")
DIAMETERS_MM = (110, 160)
TRAINING_MATERIALS = (
    "pvc-orange", "pvc-grey", "polyethylene", "concrete", "cast-iron", "steel", "copper",
)  # fmt: skip
HELD_OUT_MATERIALS = ("pvc-white", "clay", "cement-lined")
IN_VIEW = {
    "elbow": (0.0, 2.8),
    "joint": (2.0, 3.8),
    "left_turn": (1.1, 2.8),
    "right_turn": (1.1, 2.8),
    "t_junction": (0.9, 3.0),
}
"""A frame has a feature's label while its mouth is this many pipe radii ahead."""
PLAIN_BEYOND = 6.0
"""It is plain while the next feature is further off than this."""
FRAMES_PER_SECOND = 12.5
SPEED_MM_PER_SECOND = 80.0
_RUN_UP = 4.0  # radii of pipe behind the camera, so that no lamp is outside
_HARD_EVERY = 3
_SEWER_SHARE = 0.3  # of the training frames
_SEWER_LABELS = LABELS + ("plain",) * 9  # wear is mostly met where nothing else is
_SEWER_MATERIALS = (*TRAINING_MATERIALS, "corrugated", "concrete", "brick")
_BENCH_SHARE = 0.2  # of those


@dataclass(frozen=True)
class FrameFormat:
    width: int = 96
    height: int = 96
    colour: bool = False


@dataclass(frozen=True)
class Conditions:
    diameter_mm: int
    material: str
    lamps: str
    debris: bool
    blurred: bool


class PipeFrame(NamedTuple):
    pixels: Pixels
    label: str
    """Empty on a drive while a feature comes into view, and while the robot passes through it."""
    conditions: Conditions


def pipe_stills(
    count: int, seed: int, held_out: bool = False, shape: FrameFormat | None = None
) -> Iterator[PipeFrame]:
    """The classes in turn. Held-out frames share neither materials nor seeds with the others."""
    for index in range(count):
        random = np.random.default_rng([seed, held_out, index])
        label, conditions = LABELS[index % len(LABELS)], _conditions(random, held_out)
        route = _lay_out(sim.Route(conditions.diameter_mm), label, random)
        stones = int(random.integers(1, 7))
        scene = _dress(route, conditions, stones, (_RUN_UP + 7) * route.radius, random)
        robot = _Robot.random(conditions, shape or FrameFormat(), random)
        sway = random.normal(size=5)
        if not held_out and index // len(LABELS) % _HARD_EVERY == 0:
            scene, robot, sway = _harder(scene, robot, sway, random)
        pixels = robot.look(scene, _RUN_UP * route.radius, sway, random)
        yield PipeFrame(pixels, label, conditions)


def pipe_frames(count: int, seed: int, held_out: bool) -> Iterator[tuple[Pixels, str]]:
    """The stills and, for training, old sewers and bench rigs as other cameras see them."""
    worn = 0 if held_out else int(_SEWER_SHARE * count)
    yield from ((frame.pixels, frame.label) for frame in pipe_stills(count - worn, seed, held_out))
    for index in range(worn):
        label = _SEWER_LABELS[index % len(_SEWER_LABELS)]
        yield _sewer_still(label, np.random.default_rng([seed, 4, index])), label


def _sewer_still(label: str, random: Generator) -> Pixels:
    conditions = replace(_conditions(random, False), material=str(random.choice(_SEWER_MATERIALS)))
    robot, sway = _Robot.random(conditions, FrameFormat(), random), random.normal(size=5)
    route = sewers.squashed_route(random, conditions.diameter_mm)
    start, on_bench = _RUN_UP * route.radius, label == "plain" and random.random() < _BENCH_SHARE
    if label == "plain":
        camera = Camera.from_fov(robot.camera.width, robot.camera.height, random.uniform(35, 85))
        robot, sway = replace(robot, camera=camera, sag=random.uniform(-0.2, 0.45)), 1.8 * sway
    if on_bench:
        route.straight(start + log_uniform(random, 5, 25) * route.radius)
        scene = sewers.bench_scene(random, _dress(route, conditions, 1, route.length, random))
    else:
        scene = _dress(_lay_out(route, label, random), conditions, 0, route.length, random)
        scene = sewers.neglected_scene(random, scene, start, 0.9 - robot.sag)
        if label != "plain":  # the feature must stay in sight
            ribs = min(scene.material.rib_depth, 0.35)
            material = replace(scene.material, rib_depth=ribs)
            scene = replace(scene, material=material, dents=(), cutouts=scene.cutouts[:3])
    if random.random() < 0.75:
        light = sewers.improvised_lighting if on_bench else sewers.floodlighting
        robot = replace(robot, lighting=light(random, robot.lighting))
    return add_clutter(random, robot.look(scene, start, sway, random))


def _lay_out(route: sim.Route, label: str, random: Generator) -> sim.Route:
    """The run up to the camera, and what lies ahead of it in a frame with this label."""
    if label == "plain":
        ahead = PLAIN_BEYOND * log_uniform(random, 1, 4)
        feature = str(random.choice([*FEATURES, "joint", "plain", "plain"]))
    else:
        ahead, feature = random.uniform(*IN_VIEW[label]), label
    route.straight((_RUN_UP + ahead) * route.radius)
    if feature != "plain":
        _add_feature(route, feature, random)
        _add_beyond(route, random)
    return route


def pipe_drive(
    count: int, seed: int, held_out: bool = False, shape: FrameFormat | None = None
) -> Iterator[PipeFrame]:
    """One robot in one network. It rocks as it goes, and now and then a jolt smears a frame."""
    random = np.random.default_rng([seed, 2 + held_out])
    conditions = replace(_conditions(random, held_out), blurred=False)
    robot = _Robot.random(conditions, shape or FrameFormat(), random)
    sway, step = np.zeros(5), SPEED_MM_PER_SECOND / FRAMES_PER_SECOND
    legs = _legs(conditions, random)
    while count:
        scene, feature, mouth, end = next(legs)
        radius = scene.route.radius
        for distance in np.arange(_RUN_UP * radius, end, step)[:count]:
            sway = 0.9 * sway + math.sqrt(1 - 0.9**2) * random.normal(size=5)
            jolt = random.normal(size=5) if random.random() < 0.08 else None
            shaken = robot if jolt is None else robot.shaken(0.05 * jolt[:2])
            pixels = shaken.look(scene, distance, sway if jolt is None else sway + jolt, random)
            ahead, (near, far) = (mouth - distance) / radius, IN_VIEW[feature]
            label = feature if near <= ahead <= far else "plain" if ahead >= PLAIN_BEYOND else ""
            yield PipeFrame(pixels, label, replace(conditions, blurred=jolt is not None))
            count -= 1


def _legs(
    conditions: Conditions, random: Generator
) -> Iterator[tuple[sim.Scene, str, float, float]]:
    """A drive's scenes, each with its feature, that feature's mouth and the leg's end.

    A leg's scene runs on through the next feature, where the next scene takes over. So a frame
    costs the same however long the drive is.
    """

    def features() -> Iterator[tuple[str, float, int]]:
        while True:
            for feature in random.permutation(FEATURES):
                yield str(feature), random.uniform(9, 14), int(random.integers(2**32))

    upcoming, wall = features(), int(random.integers(2**32))
    current = next(upcoming)
    for following in upcoming:
        route, marks = sim.Route(conditions.diameter_mm), []
        route.straight(_RUN_UP * route.radius)
        for feature, run, seed in (current, following):
            mouth = route.straight(run * route.radius).length
            _add_feature(route, feature, np.random.default_rng(seed))
            marks.append((mouth, route.length))
        route.straight(20 * route.radius)
        mouth, end = marks[0]
        scene = _dress(route, conditions, 0, end, np.random.default_rng(wall))
        if conditions.debris:
            stones = sim.scatter_stones(random, route, 6, (_RUN_UP + 4) * route.radius, end)
            scene = replace(scene, stones=stones)
        yield replace(scene, daylight=0.0), current[0], mouth, end
        current = following


def _conditions(random: Generator, held_out: bool) -> Conditions:
    return Conditions(
        diameter_mm=int(random.choice(DIAMETERS_MM)),
        material=str(random.choice(HELD_OUT_MATERIALS if held_out else TRAINING_MATERIALS)),
        lamps=str(random.choice(["both", "both", "left", "right"])),
        debris=random.random() < 0.4,
        blurred=random.random() < 0.25,
    )


def _add_feature(route: sim.Route, feature: str, random: Generator) -> None:
    """Add a feature whose mouth is at the route's end. Half of the fittings show their sockets."""
    radius, socketed = route.radius, random.random() < 0.5

    def joint() -> None:
        route.joint(random.uniform(0.08, 0.25) * radius, random.uniform(0, 0.8) * radius)

    side = {"left_turn": sim.LEFT, "right_turn": sim.RIGHT}.get(feature)
    side = side or float(random.choice([sim.LEFT, sim.RIGHT]))
    if socketed or feature == "joint":
        joint()
    if feature == "elbow":
        route.elbow(random.choice([45, 67, 87, 90]), side, random.uniform(1.2, 2.6))
    elif feature == "t_junction":
        route.straight(radius).tee(side)
    elif feature != "joint":
        narrower = radius > 60 and random.random() < 0.3
        angle = float(random.choice([45, 87, 90, 90]))
        size = DIAMETERS_MM[0] / DIAMETERS_MM[1] if narrower else 1.0
        # A slanted branch's opening begins after the point where the two axes meet, or just before.
        lead = (size - math.cos(math.radians(angle))) / math.sin(math.radians(angle))
        route.straight(max(lead, 0.01) * radius).branch(side, angle, size)
        route.straight(2.4 * radius)
    route.straight(0.3 * radius)
    if socketed and feature != "joint":
        joint()


def _add_beyond(route: sim.Route, random: Generator) -> None:
    """More pipe, which may show a further feature in the distance."""
    route.straight(random.uniform(5, 16) * route.radius)
    if random.random() < 0.4:
        _add_feature(route, str(random.choice(FEATURES)), random)
        route.straight(8 * route.radius)


def _dress(
    route: sim.Route, conditions: Conditions, stones: int, reach_mm: float, random: Generator
) -> sim.Scene:
    material = replace(
        sim.random_material(random, conditions.material),
        rib_pitch=0.0,  # sewer pipes of these sizes have a smooth bore
        joint_shade=random.uniform(0.05, 0.45),
    )
    scene = sim.Scene(route, material, daylight=sometimes(random, 0.3, 0.02, 2) ** 2)
    if not conditions.debris:
        return scene
    wet, bedded = random.random() < 0.5, random.random() < 0.6
    return replace(
        scene,
        floor=sim.random_floor(random, wet, deepest=0.25) if bedded else None,
        stones=sim.scatter_stones(random, route, stones, (_RUN_UP + 1.5) * route.radius, reach_mm),
        particles=int(sometimes(random, 0.3, 1, 10)),
    )


@dataclass(frozen=True)
class _Robot:
    """A camera that rides below the pipe's axis, with an LED on each side of it."""

    camera: Camera
    lighting: sim.Lighting
    sensor: sim.SensorModel
    sag: float
    colour: bool

    @staticmethod
    def random(conditions: Conditions, shape: FrameFormat, random: Generator) -> "_Robot":
        radius = conditions.diameter_mm / 2
        apart, focus = random.uniform(8, 18) / radius, random.uniform(0.5, 4)
        lamps = tuple(
            sim.Lamp((x, 0.0, 0.0), (random.normal(0, 0.06), random.normal(0, 0.06)), focus)
            for name, x in (("left", -apart), ("right", apart))
            if conditions.lamps in (name, "both")
        )
        lighting = replace(sim.random_lighting(random), lamps=lamps)
        blur = random.uniform(0.006, 0.012) if conditions.blurred else random.uniform(0, 0.005)
        sensor = replace(sim.random_sensor(random), blur=blur, gamma=random.uniform(1.6, 2.4))
        sensor = replace(sensor, brightness=max(sensor.brightness, 0.2))
        # The field of view is that of the centre square, which is what the network is given.
        half = math.tan(math.radians(random.uniform(50, 72)) / 2)
        half *= shape.width / min(shape.width, shape.height)
        camera = Camera.from_fov(shape.width, shape.height, math.degrees(2 * math.atan(half)))
        sag = max(0.0, 1 - random.uniform(35, 55) / radius)
        robot = _Robot(camera, lighting, sensor, sag, shape.colour)
        return robot.shaken(random.normal(0, 0.015, 2)) if conditions.blurred else robot

    def shaken(self, streak: np.ndarray) -> "_Robot":
        return replace(self, sensor=replace(self.sensor, shake=(streak[0], streak[1])))

    def look(
        self, scene: sim.Scene, distance: float, sway: np.ndarray, random: Generator
    ) -> Pixels:
        """`sway` is the yaw, pitch, side, height and roll, each in standard deviations."""
        yaw, pitch, side, height, roll = sway.clip(-3, 3) * (0.06, 0.04, 0.08, 0.03, 5)
        eye = scene.route.place(distance, Pose(yaw, pitch, side, self.sag + height), roll)
        grey = not self.colour
        return sim.render(scene, self.camera, eye, self.lighting, self.sensor, random, grey).image


def _harder(
    scene: sim.Scene, robot: _Robot, sway: np.ndarray, random: Generator
) -> tuple[sim.Scene, _Robot, np.ndarray]:
    """Cases that are too rare to learn from, yet last for a whole drive, where no vote helps."""
    if random.random() < 0.6:  # rings that pass for joints
        material = replace(scene.material, banding=random.uniform(0.04, 0.14))
        return replace(scene, material=material), robot, sway
    # A dim, askew view towards daylight.
    sensor = replace(robot.sensor, brightness=random.uniform(0.1, 0.4))
    scene = replace(scene, daylight=log_uniform(random, 0.01, 2))
    return scene, replace(robot, sensor=sensor), 2 * sway
