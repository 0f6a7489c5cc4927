"""Fits the finder's network, which `pvc_host.station.finder` runs, to patches and their boxes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pvc_host.station import finder
from pvc_host.station.finder import CELLS, DILATIONS, Floats
from pvc_models.finder.views import SIDE, Corners

_WIDTH = 96
_COMPONENTS = 160  # of the patches' features; with more, a few hundred photographs are memorised
_WITHOUT_FEATURES = 0.2  # the share of views on which it learns to serve other backbones
_SMALLEST = 7 / SIDE  # of a box's side; a smaller object is neither taught nor held against it
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 16, 3e-3, 0.05


def _targets(boxes: Corners, grid: int) -> Floats:
    """For each cell: its box, and then 1 for an object, 0 for none or -1 for either."""
    centres, targets = finder.cell_centres(grid), np.zeros((grid**2 * CELLS**2, 5), np.float32)
    for box in sorted(boxes / SIDE, key=lambda box: -(box[2:] - box[:2]).prod()):
        size, offsets = box[2:] - box[:2], np.abs(centres - (box[:2] + box[2:]) / 2)
        reach = np.maximum(np.minimum(size / 2, 0.75 / grid + size / 12), 0.5 / (CELLS * grid))
        targets[(offsets <= reach).all(axis=1)] = [*box, 1 if size.min() > _SMALLEST else -1]
    return targets


def _principal_axes(features: Floats) -> tuple[Floats, Floats]:
    """The mean, and a matrix to the strongest components, each with a variance of 1."""
    mean, spread = features.mean(axis=0), features.std(axis=0)
    scaled = (features - mean) / spread
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    strongest = axes[:, -_COMPONENTS:] / np.sqrt(variances[-_COMPONENTS:])
    return mean, strongest / spread[:, None]


def _loss(cells: Any, targets: Any, grid: int) -> Any:
    """The boxes' overlap, and a focal loss that makes a score predict that overlap."""
    reach, centres = (
        tf.exp(tf.clip_by_value(cells[..., 1:], -4, 4)) / grid,
        finder.cell_centres(grid),
    )
    low, high = centres - reach[..., :2], centres + reach[..., 2:]
    true_low, true_high, kind = targets[..., :2], targets[..., 2:4], targets[..., 4]

    def area(start: Any, end: Any) -> Any:
        sides = tf.nn.relu(end - start)
        return sides[..., 0] * sides[..., 1]

    shared = area(tf.maximum(low, true_low), tf.minimum(high, true_high))
    overlap = shared / (area(low, high) + area(true_low, true_high) - shared)
    positive, judged = tf.cast(kind > 0, tf.float32), tf.cast(kind >= 0, tf.float32)
    wanted = tf.stop_gradient(overlap) * positive
    focal = tf.square(wanted - tf.sigmoid(cells[..., 0]))
    scoring = judged * focal * tf.nn.sigmoid_cross_entropy_with_logits(wanted, cells[..., 0])
    return tf.reduce_sum(scoring + positive * (1 - overlap)) / (tf.reduce_sum(positive) + 1)


def fit(
    views: Iterable[tuple[Sequence[Floats], Corners]], epochs: int, say: Callable[[str], object]
) -> dict[str, Floats]:
    """The finder's weights, from each view's maps of patches and its boxes."""
    prepared = [
        (finder.likeness(maps), finder.directions(maps).astype(np.float16), boxes)
        for maps, boxes in views
    ]
    grid, random = len(prepared[0][0]), np.random.default_rng(0)
    sample = np.concatenate([view[1][::3, ::3].reshape(-1, view[1].shape[-1]) for view in prepared])
    mean, axes = _principal_axes(sample.astype(np.float32))
    examples = []
    for likeness, directions, boxes in prepared:
        components = (directions - mean) @ axes
        mirrored = np.abs([SIDE, 0, SIDE, 0] - boxes[:, [2, 1, 0, 3]]).astype(np.float32)
        examples.append((likeness, components, _targets(boxes, grid)))
        examples.append(
            (likeness[:, ::-1, :, :, ::-1], components[:, ::-1], _targets(mirrored, grid))
        )

    def normal(*shape: int, gain: float = 1) -> Any:
        deviation = gain / np.sqrt(np.prod(shape[:-1]))
        return random.normal(0, deviation, shape)

    start = {
        "likeness": normal(examples[0][0][0, 0].size, _WIDTH, gain=3),
        "features": normal(_COMPONENTS, _WIDTH, gain=0.5),
        "bias": np.zeros(_WIDTH),
        "head": normal(_WIDTH, 5 * CELLS**2, gain=0.1),
        "head_bias": np.tile([-3.0, 0.3, 0.3, 0.3, 0.3], CELLS**2),
    }
    for layer in range(len(DILATIONS)):
        start |= {f"kernel{layer}": normal(3, 3, _WIDTH, _WIDTH), f"bias{layer}": np.zeros(_WIDTH)}
    weights = {name: tf.Variable(value, dtype=tf.float32) for name, value in start.items()}
    steps = epochs * len(prepared) // _BATCH
    schedule = tf.keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=_LEARNING_RATE, warmup_steps=steps // 20
    )
    optimizer = tf.keras.optimizers.AdamW(schedule, _WEIGHT_DECAY)

    def step(likeness: Any, components: Any, targets: Any) -> Any:
        kept = tf.cast(tf.random.uniform((_BATCH, 1, 1, 1)) > _WITHOUT_FEATURES, tf.float32)
        with tf.GradientTape() as tape:
            x = tf.reshape(likeness, (_BATCH, grid, grid, -1)) @ weights["likeness"]
            x += kept * (tf.nn.dropout(components, 0.15) @ weights["features"])
            x = tf.nn.relu(x + weights["bias"])
            for layer, dilation in enumerate(DILATIONS):
                y = tf.nn.atrous_conv2d(x, weights[f"kernel{layer}"], dilation, "SAME")
                x += tf.nn.relu(y + weights[f"bias{layer}"])
            cells = x @ weights["head"] + weights["head_bias"]
            loss = _loss(tf.reshape(cells, (_BATCH, -1, 5)), targets, grid)
        variables = list(weights.values())
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    tf.random.set_seed(0)
    compiled, losses = tf.function(step), []
    for number in range(1, steps + 1):
        batch = [examples[row] for row in random.choice(len(examples), _BATCH)]
        losses.append(compiled(*map(np.stack, zip(*batch, strict=True))))
        if number % 100 == 0:
            say(f"Step {number} of {steps}: loss {np.mean(losses[-100:]):.3f}")
    trained = {name: variable.numpy() for name, variable in weights.items()}
    return trained | {"mean": mean, "features": axes @ trained["features"]}
