"""What pipes are made of, and how age has marked them."""

from dataclasses import dataclass

import numpy as np

from pvc_models.sim.sampling import Colour, log_uniform, sometimes, tinted
from pvc_models.sim.textures import Pattern, TextureLayer, random_layer


@dataclass(frozen=True)
class Material:
    name: str
    colour: Colour  # linear reflectance
    layers: tuple[
        tuple[TextureLayer, float], ...
    ]  # each with its contrast; the first gives the relief
    relief: float
    gloss: float
    shininess: float
    stain: TextureLayer
    stain_colour: Colour
    stain_level: float  # stains cover the wall where their pattern is above this
    stain_edge: float
    tide_mark: float  # how much more stained the lower wall is
    rib_pitch: float  # in radii; zero for a smooth wall
    rib_depth: float
    banding: float  # the contrast of the faint rings that extrusion and casting leave
    joint_shade: float  # a groove's brightness, against the wall's 1
    seam: tuple[float, float, float]  # a weld or stripe along the pipe: angle, width, contrast
    glints: float = 0.0  # the share of a wet wall that sparkles


@dataclass(frozen=True)
class _Kind:
    colour: Colour
    stain: Colour
    roughness: float
    gloss: float
    patterns: tuple[Pattern, ...]
    ribbed: float = 0.04


_SLIME, _RUST, _SCALE = (0.1, 0.08, 0.04), (0.25, 0.09, 0.03), (0.6, 0.56, 0.45)
_KINDS = {
    "pvc-orange": _Kind((0.7, 0.22, 0.04), _SLIME, 0.04, 0.3, ("scratches",)),
    "pvc-grey": _Kind((0.33, 0.35, 0.37), _SLIME, 0.04, 0.3, ("scratches", "specks")),
    "pvc-white": _Kind((0.8, 0.8, 0.76), (0.4, 0.3, 0.15), 0.03, 0.3, ("scratches", "specks")),
    "polyethylene": _Kind((0.06, 0.09, 0.16), (0.2, 0.18, 0.14), 0.06, 0.2, ("scratches",)),
    "corrugated": _Kind((0.12, 0.12, 0.12), (0.25, 0.2, 0.13), 0.06, 0.2, ("specks",), 1.0),
    "concrete": _Kind((0.42, 0.41, 0.37), (0.2, 0.19, 0.13), 0.18, 0.03, ("specks", "veins")),
    "clay": _Kind((0.36, 0.17, 0.09), (0.3, 0.27, 0.2), 0.1, 0.4, ("veins", "specks")),
    "cast-iron": _Kind((0.13, 0.11, 0.1), _RUST, 0.26, 0.1, ("specks", "clouds")),
    "steel": _Kind((0.4, 0.41, 0.43), _RUST, 0.1, 0.7, ("scratches", "specks")),
    "copper": _Kind((0.55, 0.25, 0.13), (0.12, 0.33, 0.26), 0.08, 0.6, ("scratches", "specks")),
    "cement-lined": _Kind((0.5, 0.42, 0.3), _SCALE, 0.12, 0.05, ("clouds", "veins")),
    "brick": _Kind((0.33, 0.17, 0.11), _SLIME, 0.18, 0.1, ("bricks",), 0.0),
}
MATERIALS = tuple(_KINDS)


def random_material(rng: np.random.Generator, name: str | None = None) -> Material:
    """One pipe's wall, of the named material or of any."""
    name = name or str(rng.choice(MATERIALS))
    kind = _KINDS[name]
    rough = kind.roughness * log_uniform(rng, 0.4, 2.0)
    drawn_out = log_uniform(rng, 0.6, 4) if rng.random() < 0.35 else 1.0
    pattern = kind.patterns[rng.integers(len(kind.patterns))]
    marks = random_layer(rng, pattern, int(rng.integers(1, 4)), drawn_out)
    layers = [
        (random_layer(rng, "grain", int(log_uniform(rng, 1, 7)), drawn_out), rough),
        (marks, rng.uniform(0.15, 0.35) if pattern == "bricks" else rough * rng.uniform(0.2, 1.2)),
    ]
    if rng.random() < 0.45:
        streaks = random_layer(rng, "clouds", int(rng.integers(1, 4)), log_uniform(rng, 5, 60))
        layers.append((streaks, log_uniform(rng, 0.02, 0.25)))
    else:
        mottle = random_layer(rng, "clouds", int(rng.integers(1, 4)), drawn_out)
        layers.append((mottle, rough * rng.uniform(0.3, 1.3)))
    return Material(
        name=name,
        colour=tinted(rng, kind.colour),
        layers=tuple(layers),
        relief=sometimes(rng, 0.6, 0, 1.2) * rough,
        gloss=kind.gloss * sometimes(rng, 0.85, 0.1, 1.6),
        shininess=log_uniform(rng, 4, 60),
        stain=random_layer(rng, "clouds", int(rng.integers(1, 4)), log_uniform(rng, 0.7, 4)),
        stain_colour=tinted(rng, kind.stain),
        stain_level=rng.uniform(0.2, 3.5),
        stain_edge=log_uniform(rng, 0.3, 3),
        tide_mark=sometimes(rng, 0.25, 0.5, 3),
        rib_pitch=log_uniform(rng, 0.12, 0.9) if rng.random() < kind.ribbed else 0.0,
        rib_depth=rng.uniform(0.1, 0.7),
        banding=sometimes(rng, 0.3, 0.01, 0.1),
        joint_shade=rng.uniform(0.05, 0.7) if rng.random() < 0.85 else rng.uniform(1.3, 2.2),
        seam=(rng.uniform(-3, 3), log_uniform(rng, 0.01, 0.1), sometimes(rng, 0.2, -0.6, 0.6)),
    )
