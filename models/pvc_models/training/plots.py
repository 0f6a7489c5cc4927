"""The pictures that a training run leaves."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

MOST_NAMED_CLASSES = 40


def save_figure(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # of a label in a script that the font lacks
        figure.savefig(path, dpi=110)


def draw_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    """The losses in one panel, and each other figure in its own."""
    names = [name for name in history[0] if name not in ("epoch", "seconds")]
    losses = [name for name in names if name.endswith("loss")]
    panels = [losses, *([name] for name in names if name not in losses)]
    figure = Figure((4.5 * len(panels), 3.5), layout="constrained")
    epochs = [epoch["epoch"] for epoch in history]
    for axes, shown in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name in shown:
            values = [epoch[name] for epoch in history]
            axes.plot(epochs, values, marker=".", label=name.replace("_", " "))
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)


def draw_confusion(counts: NDArray[np.int_], labels: Sequence[str], path: Path) -> None:
    side = 3 + 0.4 * min(len(labels), MOST_NAMED_CLASSES)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="answer", ylabel="true class", title="Held-out images")
    if len(labels) <= MOST_NAMED_CLASSES:
        ticks, names = range(len(labels)), [label[:24] for label in labels]
        axes.set_xticks(ticks, names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(ticks, names, parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    save_figure(figure, path)
