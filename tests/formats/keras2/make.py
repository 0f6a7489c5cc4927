"""Writes this folder's files with Keras 2: `pip install tf-keras`, then run it from `tests/`."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tf_keras

from support.keras_models import KERAS_2_FILES, MODELS, with_random_weights

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for build in MODELS:
        model = with_random_weights(build(tf_keras))
        rng = np.random.default_rng(0)
        inputs = [rng.uniform(0, 4, (1, *x.shape[1:])).astype(np.float32) for x in model.inputs]
        outputs = model(inputs if len(inputs) > 1 else inputs[0], training=False)
        np.savez(
            folder / f"{build.__name__}.npz",
            *inputs,
            *(outputs if isinstance(outputs, list) else [outputs]),
        )
        model.save(folder / f"{build.__name__}.h5")
        if build.__name__ in ("transfer", "twins", "attention"):
            model.save(folder / f"{build.__name__}.keras")
        if build.__name__ == "transfer":
            model.save(folder / f"{build.__name__}.savedmodel")
    with zipfile.ZipFile(KERAS_2_FILES, "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(folder.rglob("*.*")):
            archive.write(path, path.relative_to(folder))
