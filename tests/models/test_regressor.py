from pathlib import Path

import numpy as np
import pytest

from pvc.data.annotations.values import ValuedImage
from pvc_models.training.regress.trainer import split_off_stretches
from support.annotated import put, scenes


def _write(folder, count, seed):
    """Two values in very different units."""
    rows = ["file,across,down"]
    for number, (pixels, ((_, left, top, right, bottom), _)) in enumerate(scenes(count, seed)):
        put(folder / f"{number}.png", pixels)
        rows.append(f"{number}.png,{5000 + 10 * (left + right)},{(top + bottom) / 1000}")
    put(folder / "values.csv", "\n".join(rows))
    return folder


def test_a_swept_regressor_gives_values_in_the_units_of_training(pvc, tmp_path):
    data, test = _write(tmp_path / "data", 100, 0), _write(tmp_path / "unseen", 20, 1)
    flags = "--architecture", "compact-0.5", "--size", 32, "--epochs", 6, "--target", "host"
    table = pvc("sweep", "regressor", data, "--out", tmp_path / "sweep", *flags, "--json").json
    (network,) = table["networks"]
    assert network["mae"] == pytest.approx(network["float_mae"], rel=0.3)
    found = pvc("eval", tmp_path / "sweep" / table["best"] / "build", test, "--json").json
    assert list(found["by_label"]) == ["across", "down"]
    assert all(row["mae"] < 0.5 * row["constant_mae"] for row in found["by_label"].values())


@pytest.mark.parametrize(("count", "lengths"), [(10, [1]), (180, [6] * 3), (5000, [50] * 10)])
def test_unbroken_stretches_are_held_out_however_the_rows_are_sorted(count, lengths):
    order = np.random.default_rng(0).permutation(count)
    training, held_out = split_off_stretches([ValuedImage(Path(f"{n}.png"), (n,)) for n in order])
    frames = np.array([image.values[0] for image in held_out])
    assert [
        len(run) for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    ] == lengths
    assert len(training) + len(held_out) == count
