"""A ray caster for the inside of pipes.

Lay out a `Route`, dress it as a `Scene`, and `render` it from a place on the route. Lengths are in
millimetres. In the world, y points down and a route starts at the origin, heading along z.
"""

from pvc_models.sim.defects import Defect
from pvc_models.sim.lighting import Lamp, Lighting, random_lighting
from pvc_models.sim.materials import MATERIALS, Material, random_material
from pvc_models.sim.obstacles import Cutout, Dent
from pvc_models.sim.render import Shot, render
from pvc_models.sim.route import DOWN, LEFT, RIGHT, UP, Route, Viewpoint
from pvc_models.sim.scene import Floor, Scene, Stone, random_floor, scatter_stones
from pvc_models.sim.sensor import SensorModel, random_sensor

__all__ = [
    "DOWN", "LEFT", "MATERIALS", "RIGHT", "UP", "Cutout", "Defect", "Dent", "Floor", "Lamp",
    "Lighting", "Material", "Route", "Scene", "SensorModel", "Shot", "Stone", "Viewpoint",
    "random_floor", "random_lighting", "random_material", "random_sensor", "render",
    "scatter_stones",
]  # fmt: skip
