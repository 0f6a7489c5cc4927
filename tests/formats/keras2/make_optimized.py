"""Writes optimized.zip: `pip install tf-keras tensorflow-model-optimization`, then run it here."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_model_optimization as tfmot
import tf_keras
from tf_keras import layers


def network():
    image = tf_keras.Input((8, 8, 3))
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(6, 3, use_bias=False)(image)))
    y = layers.DepthwiseConv2D(3, padding="same", activation="relu")(x)
    x = layers.Flatten()(layers.MaxPooling2D()(layers.Add()([x, y])))
    return tf_keras.Model(image, layers.Dense(4, "softmax")(layers.Dense(8)(x)))


def pruned():
    schedule = tfmot.sparsity.keras.ConstantSparsity(0.5, 0, frequency=1)
    return tfmot.sparsity.keras.prune_low_magnitude(network(), schedule)


def aware():
    return tfmot.quantization.keras.quantize_model(network())


def nested():
    return tf_keras.Sequential([tf_keras.Input((8, 8, 3)), aware()])


with tempfile.TemporaryDirectory() as name:
    folder, rng = Path(name), np.random.default_rng(0)
    images = rng.uniform(0, 1, (32, 8, 8, 3)).astype(np.float32)
    for build in (pruned, aware, nested):
        model, stem = build(), folder / build.__name__
        model.compile("adam", "sparse_categorical_crossentropy")
        steps = [tfmot.sparsity.keras.UpdatePruningStep()] * (build is pruned)
        model.fit(images, np.arange(32) % 4, batch_size=4, epochs=20, callbacks=steps, verbose=0)
        np.savez(f"{stem}.npz", images, model(images, training=False))
        model.save(f"{stem}.h5", include_optimizer=False)
        if build is aware:
            model.save(f"{stem}.keras")
            model.export(f"{stem}.savedmodel")
            converter = tf.lite.TFLiteConverter.from_keras_model(model)
            Path(f"{stem}.float.tflite").write_bytes(converter.convert())
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            Path(f"{stem}.tflite").write_bytes(converter.convert())
    with zipfile.ZipFile("optimized.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(folder.rglob("*.*")):
            archive.write(path, path.relative_to(folder))
