"""What TensorFlow's own converter writes in int8, against TFLite Micro on that very file."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from pvc import load
from pvc.build.pipeline import build
from support import keras_models
from support.oracle import Oracle


def efficient(keras):
    """EfficientNet's block, whose swish the converter writes as two operators."""
    layers = keras.layers
    image = keras.Input((13, 11, 3))
    x = layers.Conv2D(6, 3, strides=2, padding="same", activation="swish")(image)
    y = layers.DepthwiseConv2D(5, padding="same", activation="hard_swish")(x)
    gate = layers.Dense(6, activation="sigmoid")(layers.GlobalAveragePooling2D()(y))
    y = layers.Conv2D(6, 1)(layers.Multiply()([y, layers.Reshape((1, 1, 6))(gate)]))
    return keras.Model(image, layers.Dense(4)(layers.Flatten()(x + y)))


@pytest.mark.parametrize(
    ("make", "ends"), [(keras_models.attention, tf.int8), (efficient, tf.uint8)]
)
def test_a_converted_model_gives_the_oracles_bytes(make, ends, tmp_path):
    model, rng = keras_models.with_random_weights(make(keras)), np.random.default_rng(0)
    shape = (8, 1, *model.input_shape[1:])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in rng.random(shape, np.float32))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = ends
    (path := tmp_path / "net.tflite").write_bytes(converter.convert())

    oracle = Oracle(path.read_bytes())
    with load(build(path, target="host", out=tmp_path / "out").folder) as built:
        for x in rng.integers(0, 256, shape).astype(ends.as_numpy_dtype):
            (wanted,) = oracle([x])
            assert np.ptp(wanted.astype(int)) > 20
            assert built.run(x).outputs[0].tobytes() == wanted.tobytes()
