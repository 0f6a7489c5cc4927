"""A Keras layer or function is known by all that its file says, and not by its name alone."""

import json

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from pvc.errors import Refusal
from pvc.formats import load_model
from support.frameworks import assert_agree, inputs_for, run_imported

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = (4, 6, 2)


def layer(kind, name, **config):
    return {"class_name": kind, "name": name, "config": {"name": name, **config}}


def functional(kind, arguments=None, **config):
    """A model of one layer, as Keras 2 writes it."""
    source = layer("InputLayer", "x", batch_input_shape=[None, *SHAPE])
    calls = {"inbound_nodes": [[["x", 0, 0, arguments or {}]]]}
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}
    return layer("Functional", "base", layers=[source, layer(kind, "y", **config) | calls], **ends)


def load_h5(folder, model, release="2.15.0", backend="tensorflow"):
    with h5py.File(folder / "net.h5", "w") as file:
        file.attrs.update(model_config=json.dumps(model), keras_version=release, backend=backend)
    return load_model(folder / "net.h5")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        ("image.transpose", {}, lambda x: x.transpose(0, 2, 1, 3)),
        ("compat.v1.transpose", {"perm": [0, 2, 1, 3]}, lambda x: x.transpose(0, 2, 1, 3)),
        ("nn.softmax", {"axis": None}, lambda x: softmax(x, -1)),
        ("math.l2_normalize", {"axis": -1, "epsilon": 4.0}, lambda x: x / 2),
    ],
)
def test_tensorflows_functions(function, arguments, expected, tmp_path):
    loaded = load_h5(tmp_path, functional("TFOpLambda", arguments, function=function))
    (x,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [x]), [expected(x)])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (functional("RandomFourierFeatures", output_dim=32), "RandomFourierFeatures at 'y'"),
        (functional("RandomProjection"), "RandomProjection at 'y'"),
        (functional("TFOpLambda", function="sparse.transpose"), "tf.sparse.transpose"),
        (functional("TFOpLambda", function="compat.v1.image.resize"), "compat.v1.image.resize"),
        (functional("TFOpLambda", {"beta": 2.0}, function="nn.silu"), "lacks its beta"),
        (functional("Activation", activation="tanh", gain=3), "its setting gain"),
        (functional("Rescaling", scale=9.5, offset=0, dtype="uint8"), "integers"),
        (functional("Dropout", {"training": True}, rate=0.5), "training=True"),
        (functional("Softmax", {"mask": ["x", 0, 0]}), "lacks its mask"),
    ],
)
def test_what_only_resembles_a_known_layer_is_refused(model, cause, tmp_path):
    with pytest.raises(Refusal, match=cause):
        load_h5(tmp_path, model)


def test_theanos_mirrored_convolutions_are_refused(tmp_path):
    with pytest.raises(Refusal, match="Theano"):
        load_h5(tmp_path, functional("ReLU"), "2.2.4", "theano")


def test_a_functional_base_in_a_sequential_as_teachable_machine_saves_it(tmp_path):
    pool = layer("GlobalAveragePooling2D", "pool")
    inner = layer("Sequential", "inner", layers=[functional("ReLU"), pool])
    loaded = load_h5(tmp_path, layer("Sequential", "outer", layers=[inner, layer("Softmax", "s")]))
    (x,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [x]), [softmax(x.clip(0).mean((1, 2)), -1)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: keras.ops.softmax(x, axis=None),
        lambda x: keras.ops.log_softmax(x, axis=None),
        lambda x: keras.ops.softmax(x, axis=(1, 3)),
        lambda x: keras.ops.gelu(x * 2),
        layers.Softmax(axis=[1, 2]),
        lambda x: keras.ops.split(x, [1, 4], axis=2)[1],
    ],
)
def test_keras_3s_functions(function, tmp_path):
    image = keras.Input(SHAPE)
    model = keras.Model(image, function(image))
    model.save(tmp_path / "net.keras")
    loaded = load_model(tmp_path / "net.keras")
    (x,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [x]), [model(x)], 1e-5)


class Identity(keras.Layer):
    def call(self, x):
        return 2 * x


def test_ones_own_class_is_not_taken_for_kerass_of_that_name(tmp_path):
    keras.Sequential([keras.Input((3,)), Identity(name="mine")]).save(tmp_path / "net.keras")
    with pytest.raises(Refusal, match="Identity at 'mine'"):
        load_model(tmp_path / "net.keras")
