import subprocess
import sys
import zipfile
from itertools import product

import keras
import numpy as np
import pytest
from keras import layers

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.ir import ops
from support.frameworks import assert_agree, inputs_for, run_imported, transposes
from support.keras_models import (
    KERAS_2_FILES,
    MODELS,
    attention,
    sequence,
    tutorial,
    unet,
    with_random_weights,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def saved(model, path):
    if path.suffix == ".savedmodel":
        model.export(str(path), verbose=False)
    else:
        model.save(path)
    return path


def check(model, path, size=None):
    loaded = load_model(saved(model, path), size)
    inputs = inputs_for(loaded, low=0, high=4)
    expected = model(inputs if len(inputs) > 1 else inputs[0], training=False)
    assert_agree(run_imported(loaded, inputs), keras.tree.flatten(expected))
    return loaded


@pytest.mark.parametrize(
    ("build", "suffix"),
    [*product(MODELS, [".keras", ".h5"]), *product(MODELS[1:], [".savedmodel"])],
)
def test_models_agree_with_keras_3(build, suffix, tmp_path):
    loaded = check(with_random_weights(build(keras)), tmp_path / f"net{suffix}")
    assert transposes(loaded) == {attention: 1, sequence: 3}.get(build, 0)
    dilations = [node.op.dilation for node in loaded.graph.nodes if hasattr(node.op, "dilation")]
    assert sum(max(pair) > 1 for pair in dilations) == {unet: 2, sequence: 1}.get(build, 0)
    scales_pixels = build.__name__ in ("tutorial", "transfer")
    assert loaded.preprocessing == ({"pixel_range": (0, 255)} if scales_pixels else {})


def test_an_export_that_keeps_augmenting_is_refused(tmp_path):
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.RandomFlip()])
    with pytest.raises(Refusal, match=r"augmentation or dropout was left on.*\.keras file"):
        load_model(saved(model, tmp_path / "net.savedmodel"))


@pytest.fixture(scope="module")
def keras_2_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras 2")
    with zipfile.ZipFile(KERAS_2_FILES) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *(f"{build.__name__}.h5" for build in MODELS),
        *("transfer.keras", "twins.keras", "attention.keras", "transfer.savedmodel"),
    ],
)
def test_files_of_keras_2_give_what_it_computed(name, keras_2_files):
    loaded = load_model(keras_2_files / name)
    arrays = list(np.load((keras_2_files / name).with_suffix(".npz")).values())
    count = len(loaded.graph.inputs)
    assert_agree(run_imported(loaded, arrays[:count]), arrays[count:])


def test_keras_files_are_read_without_keras_or_tensorflow(keras_2_files):
    program = (
        "import sys; sys.modules['keras'] = sys.modules['tensorflow'] = None\n"
        "from pvc.formats import load_model\n"
        "print(load_model(sys.argv[1]).format, flush=True); load_model(sys.argv[2])"
    )
    files = [keras_2_files / name for name in ("transfer.h5", "transfer.savedmodel")]
    done = subprocess.run(
        [sys.executable, "-c", program, *files], capture_output=True, text=True, check=False
    )
    assert done.stdout == "h5\n"
    assert "SavedModel needs TensorFlow" in done.stderr


def test_outputs_keep_their_names_and_order(keras_2_files):
    graph = load_model(keras_2_files / "twins.h5").graph
    assert [end.name for end in (*graph.inputs, *graph.outputs)] == [
        "left",
        "right",
        "gap",
        "blend",
    ]


def test_dictionaries_of_inputs_and_outputs_go_by_their_keys(tmp_path):
    inputs = {"speed": keras.Input((3,), name="speed"), "angle": keras.Input((2,), name="angle")}
    outputs = {"turn": layers.Dense(1)(inputs["angle"]), "brake": layers.Dense(4)(inputs["speed"])}
    model = with_random_weights(keras.Model(inputs, outputs))
    for suffix in (".keras", ".savedmodel"):
        loaded = load_model(saved(model, tmp_path / f"net{suffix}"))
        arrays = inputs_for(loaded)
        expected = model({end.name: x for end, x in zip(loaded.graph.inputs, arrays, strict=True)})
        assert_agree(run_imported(loaded, arrays), [expected[e.name] for e in loaded.graph.outputs])


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_nested_models_whose_layers_share_a_name_keep_their_own_weights(suffix, tmp_path):
    blocks = [keras.Sequential([layers.Dense(3, name="mix")], name=name) for name in "abc"]
    model = keras.Sequential([keras.Input((3,)), keras.Sequential(blocks)])
    blocks[1].trainable = False
    check(with_random_weights(model), tmp_path / f"net{suffix}")


def test_upsampling_is_one_resize_although_keras_exports_it_as_tiles(tmp_path):
    model = keras.Sequential([keras.Input((4, 5, 3)), layers.UpSampling2D((2, 3))])
    loaded = check(model, tmp_path / "net.savedmodel")
    assert [type(node.op) for node in loaded.graph.nodes] == [ops.ResizeNearest]


def test_channels_first_becomes_channels_last(tmp_path):
    def build(layout, shape):
        options = {"data_format": layout}
        return keras.Sequential(
            [
                keras.Input(shape),
                layers.Conv2D(4, 3, activation="relu", **options),
                layers.BatchNormalization(axis=1 if layout == "channels_first" else -1),
                layers.MaxPooling2D(**options),
                layers.Flatten(**options),
                layers.Dense(2),
            ]
        )

    planar, usual = build("channels_first", (3, 8, 10)), build("channels_last", (8, 10, 3))
    usual.set_weights(with_random_weights(planar).get_weights())
    loaded = load_model(saved(planar, tmp_path / "net.keras"))
    (image,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [image]), [usual(image.transpose(0, 2, 3, 1))])
    assert (loaded.graph.inputs[0].shape, transposes(loaded)) == ((1, 8, 10, 3), 0)


def test_a_resizing_layer_gives_an_open_input_its_size(tmp_path):
    front = [keras.Input((None, None, 3)), layers.Resizing(8, 6), layers.Rescaling(1 / 255)]
    loaded = check(keras.Sequential([*front, layers.Conv2D(2, 3)]), tmp_path / "net.keras")
    assert loaded.graph.inputs[0].shape == (1, 8, 6, 3)
    assert loaded.preprocessing == {"resize": "stretch", "pixel_range": (0, 255)}


@pytest.mark.parametrize("suffix", [".keras", ".savedmodel"])
def test_an_open_size_comes_from_the_flag(suffix, tmp_path):
    steps = [layers.Conv2DTranspose(2, 3, 2), layers.UpSampling2D(), layers.GlobalMaxPooling2D()]
    model = with_random_weights(keras.Sequential([keras.Input((None, None, 3)), *steps]))
    assert check(model, tmp_path / f"net{suffix}", (5, 7)).graph.inputs[0].shape == (1, 5, 7, 3)
    with pytest.raises(Refusal, match="--input-size"):
        load_model(tmp_path / f"net{suffix}")


class Doubler(keras.Layer):
    def call(self, x):
        return 2 * x


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_and_state_are_refused_by_name_and_never_run(suffix, tmp_path):
    mark = tmp_path / "ran"
    name = str(mark)
    touch = layers.Lambda(lambda x: (__import__("pathlib").Path(name).touch(), x)[1], name="touch")
    steps = [touch, Doubler(name="twice"), layers.LSTM(2, name="memory")]
    path = saved(keras.Sequential([keras.Input((4, 3)), *steps]), tmp_path / f"net{suffix}")
    mark.unlink()
    with pytest.raises(Refusal) as refusal:
        load_model(path)
    for part in ("Lambda at 'touch'", "Doubler at 'twice'", "LSTM at 'memory': it keeps recurrent"):
        assert part in str(refusal.value)
    assert not mark.exists()


def test_the_way_round_for_ones_own_layers_works(tmp_path):
    steps = [layers.Lambda(lambda x: x / 255.0), Doubler(), layers.Dense(2)]
    check(keras.Sequential([keras.Input((4, 4, 3)), *steps]), tmp_path / "net.savedmodel")


def test_a_saved_model_cannot_touch_files_or_loop(tmp_path):
    import tensorflow as tf

    mark = tmp_path / "written"

    class Module(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec((1, 2))])
        def writes(self, x):
            tf.io.write_file(str(mark), "text")
            return x + 1

        @tf.function(input_signature=[tf.TensorSpec((1, 2))])
        def reads(self, x):
            x = tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y + 1], [x])[0]
            return x + tf.strings.to_number(tf.io.read_file(str(mark), name="peek"))

    class Resource(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[])

        def _initialize(self):  # TensorFlow's own loader runs this, and so does its converter
            tf.io.write_file(str(mark), "text")
            return 1

    module = Module()
    module.resource = Resource()
    for name in ("writes", "reads"):
        tf.saved_model.save(module, str(tmp_path / name), getattr(module, name))
    load_model(tmp_path / "writes" / "saved_model.pb")
    assert not mark.exists()
    with pytest.raises(
        Refusal, match=r"(?s)(?=.*While at 'while': it is control).*ReadFile at 'peek'"
    ):
        load_model(tmp_path / "reads")


def test_a_saved_model_that_remembers_its_inputs_is_refused(tmp_path):
    import tensorflow as tf

    module = tf.Module()
    module.last = tf.Variable([[0.0, 0.0]])

    @tf.function(input_signature=[tf.TensorSpec((1, 2))])
    def change(x):
        difference = x - module.last
        module.last.assign(x)
        return difference

    tf.saved_model.save(module, str(tmp_path), change)
    with pytest.raises(Refusal, match=r"AssignVariableOp at .*recurrent state"):
        load_model(tmp_path)


def test_batch_statistics_at_inference_are_refused(tmp_path):
    image = keras.Input((4, 4, 3))
    base = keras.Sequential([layers.BatchNormalization()], name="base")
    with pytest.raises(Refusal, match="'base': the model calls it with training=True"):
        load_model(saved(keras.Model(image, base(image, training=True)), tmp_path / "net.keras"))


def test_weights_alone_are_refused_with_what_to_call(tmp_path):
    tutorial(keras).save_weights(tmp_path / "net.weights.h5")
    with pytest.raises(Refusal, match=r"weights but no network.*model\.save"):
        load_model(tmp_path / "net.weights.h5")


@pytest.mark.parametrize("suffix", [".keras", ".h5", ".savedmodel"])
def test_a_small_transformer(suffix, tmp_path):
    image = keras.Input((8, 8, 3))
    x = layers.Reshape((16, 6))(layers.Conv2D(6, 2, strides=2)(image))
    y = layers.LayerNormalization()(x)
    x = layers.Add()([x, layers.MultiHeadAttention(2, 4, value_dim=5)(y, y)])
    y = layers.EinsumDense("abc,cd->abd", (16, 7), bias_axes="d", activation="gelu")(x)
    model = keras.Model(image, layers.Dot((1, 1), normalize=True)([x, y]))
    loaded = check(with_random_weights(model), tmp_path / f"net{suffix}")
    assert sum(isinstance(node.op, ops.MatMul) for node in loaded.graph.nodes) == 3
