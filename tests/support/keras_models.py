"""Small models over the layers that pvc reads. Each takes the Keras module, of version 2 or 3."""

from pathlib import Path

import numpy as np

KERAS_2_FILES = Path(__file__).parents[1] / "formats" / "keras2" / "models.zip"


def with_random_weights(model, seed=0):
    """Fresh biases and statistics are all 0 or 1, which would hide their being mixed up."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        shape = tuple(weight.shape)
        if "kernel" in weight.name:
            weight.assign(rng.normal(0, 1.3 * np.prod(shape[:-1]) ** -0.5, shape).astype("f"))
        elif "variance" in weight.name or "gamma" in weight.name:
            weight.assign(rng.uniform(0.5, 1.5, shape).astype("f"))
        elif "float" in str(weight.dtype):
            weight.assign(rng.normal(0, 0.2, shape).astype("f"))
    return model


def tutorial(keras):
    layers = keras.layers
    augment = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.1)])
    return keras.Sequential(
        [
            keras.Input((15, 12, 3)),
            augment,
            layers.Rescaling(1 / 255),
            layers.Conv2D(4, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(5, (2, 3), strides=2, padding="same", activation="hard_sigmoid"),
            layers.Dropout(0.2),
            layers.Flatten(),
            layers.Dense(6, activation="tanh"),
            layers.Dense(3, use_bias=False, activation="softmax"),
        ]
    )


def transfer(keras):
    """A frozen base inside a model of its own, as Teachable Machine and most guides have it."""
    layers = keras.layers
    image = keras.Input((12, 12, 3))
    x = layers.Conv2D(4, 3, strides=2, use_bias=False)(
        layers.ZeroPadding2D(((0, 1), (0, 1)))(image)
    )
    x = layers.ReLU(6.0)(layers.BatchNormalization(trainable=False)(x))
    y = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)(x)
    y = layers.Conv2D(4, 1, groups=2)(layers.LeakyReLU()(layers.BatchNormalization(scale=False)(y)))
    base = keras.Model(image, layers.Add()([x, y]))
    head = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dense(2)])
    outer = keras.Input((12, 12, 3))
    return keras.Model(outer, head(base(outer / 127.5 - 1, training=False)))


def unet(keras):
    layers = keras.layers
    image = keras.Input((12, 8, 1))
    top = layers.SeparableConv2D(4, 3, padding="same", depth_multiplier=2, activation="elu")(image)
    low = layers.AveragePooling2D(3, 2, padding="same")(top)
    low = layers.PReLU(shared_axes=[1, 2])(
        layers.Conv2D(3, 3, dilation_rate=2, padding="same")(low)
    )
    low = layers.DepthwiseConv2D(3, dilation_rate=2, padding="same")(low)
    ups = [
        layers.Conv2DTranspose(2, 3, 2, padding="same", activation="selu")(low),
        layers.Conv2DTranspose(2, 1, 2)(low),
        layers.Cropping2D(((1, 1), (0, 2)))(layers.Conv2DTranspose(2, 4, 2)(low)),
        layers.UpSampling2D()(low),
        layers.UpSampling2D(interpolation="bilinear")(low),
    ]
    x = layers.Concatenate()([top, *ups])
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x))


def twins(keras):
    """Two inputs through one shared model and one shared layer, and outputs out of name order."""
    layers = keras.layers
    inner = keras.Input((6, 6, 3))
    tower = keras.Model(inner, layers.Conv2D(4, 3, activation="swish")(inner))
    shared = layers.Dense(5, activation="gelu")
    left, right = keras.Input((6, 6, 3), name="left"), keras.Input((6, 6, 3), name="right")
    a = shared(layers.GlobalMaxPooling2D()(tower(left)))
    b = layers.LayerNormalization()(shared(layers.GlobalAveragePooling2D()(tower(right))))
    mixed = layers.Average()([layers.Maximum()([a, b]), layers.Minimum()([b, a]), a])
    outputs = [layers.Subtract(name="gap")([a, b]), layers.Multiply(name="blend")([mixed, b])]
    return keras.Model([left, right], outputs)


def sequence(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((20, 4)),
            layers.Normalization(mean=[0.1, 0.2, 0.3, 0.4], variance=[1.0, 2.0, 3.0, 4.0]),
            layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="softplus"),
            layers.MaxPooling1D(),
            layers.SeparableConv1D(4, 3, strides=2, padding="same"),
            layers.UpSampling1D(3),
            layers.Conv1DTranspose(3, 2, 2),
            layers.Cropping1D((1, 2)),
            layers.Permute((2, 1)),
            layers.Dense(4),
            layers.Reshape((2, 6)),
            layers.Softmax(axis=1),
        ]
    )


def attention(keras):
    """Functions between the layers: CBAM, ECA, hard-swish, a channel shuffle and a split."""
    if keras.__name__ == "keras":
        k = keras.ops
        mean, largest, join = k.mean, k.max, k.concatenate
    else:
        import tensorflow as k

        mean, largest, join = k.reduce_mean, k.reduce_max, k.concat
    layers = keras.layers
    image = keras.Input((6, 5, 3))
    x = layers.Conv2D(8, 3, padding="same")(image)
    x = x * (layers.ReLU(6.0)(x + 3.0) * (1 / 6))
    pooled = k.expand_dims(mean(x, axis=[1, 2]), -1)
    x = x * k.reshape(k.sigmoid(layers.Conv1D(1, 3, padding="same")(pooled)), (-1, 1, 1, 8))
    maps = join([mean(x, axis=-1, keepdims=True), largest(x, axis=3, keepdims=True)], axis=-1)
    x = layers.Multiply()([x, layers.Conv2D(1, 3, padding="same", activation="sigmoid")(maps)])
    x = k.transpose(k.reshape(x, (-1, 6, 5, 2, 4)), (0, 1, 2, 4, 3))
    first, second = k.split(k.reshape(x, (-1, 6, 5, 8)), 2, axis=-1)
    x = k.pad(first - second, [[0, 0], [1, 2], [0, 1], [0, 0]])
    return keras.Model(image, 1.0 - x[:, ::2, 1:, ::-1])


MODELS = (tutorial, transfer, unet, twins, sequence, attention)
