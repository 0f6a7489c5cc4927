"""Small helpers for drawing a scene's numbers."""

import math

import numpy as np

Colour = tuple[float, float, float]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    """A number between `low` and `high` with the given chance, and otherwise zero."""
    return rng.uniform(low, high) if rng.random() < chance else 0.0


def in_disc(rng: np.random.Generator, radius: float) -> tuple[float, float]:
    """A point of a disc, with every distance from the centre as likely as any other."""
    distance, angle = rng.uniform(0, radius), rng.uniform(0, math.tau)
    return distance * math.cos(angle), distance * math.sin(angle)


def tinted(rng: np.random.Generator, colour: Colour, spread: float = 0.12) -> Colour:
    """A colour near `colour`, in hue and in brightness."""
    red, green, blue = colour * np.exp(rng.normal(0, spread / 2, 3) + rng.normal(0, 2 * spread))
    return float(red), float(green), float(blue)
