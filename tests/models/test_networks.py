import numpy as np
import pytest

from pvc.formats import load_model
from pvc.ir.interpreter import run_graph
from pvc_models.keras_setup import keras
from pvc_models.networks import imagenet
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.classifiers import build_classifier, mobilenet_body
from pvc_models.training.twin import training_twin
from support import reference_features


def network(name, size, classes=5):
    """With a head that is not all zeros, so that its outputs depend on the input."""
    keras.utils.set_random_seed(0)
    made = build_classifier(Architecture.parse(name), (size, size, 1), classes)
    kernel = made.layers[-1].kernel
    kernel.assign(np.random.default_rng(0).normal(0, 0.3, kernel.shape))
    return made


def pixels(count, size):
    return np.random.default_rng(1).random((count, size, size, 1), np.float32)


def test_the_pipe_reference_is_the_published_network():
    layers = network("conv5", 96).layers
    kernels = [tuple(x.kernel.shape) for x in layers if hasattr(x, "kernel")]
    channels = (1, 16, 32, 64, 128, 256)
    assert kernels == [*((3, 3, *channels[i : i + 2]) for i in range(5)), (3 * 3 * 256, 5)]


@pytest.mark.parametrize(
    "name", ["conv2+se", "separable3+eca", "compact-0.5+cbam", "mobilenet-v2-0.25+cbam"]
)
def test_pvc_reads_each_kind_of_network_as_keras_runs_it(name, tmp_path):
    made, inputs = network(name, 32), pixels(8, 32)
    for layer in made.layers:
        layer.momentum = 0.0
    made(inputs, training=True)  # so that the normalisations keep the signal alive
    made.save(tmp_path / "model.keras")
    expected = np.asarray(made(inputs[:1]))
    assert np.ptp(expected) > 0.01
    found = run_graph(load_model(tmp_path / "model.keras").graph, [inputs[:1]])
    np.testing.assert_allclose(found[0], expected, atol=2e-3)


def test_imagenet_weights_see_a_grey_frame_as_they_saw_colour(monkeypatch):
    architecture = Architecture.parse("mobilenet-v1-0.25")
    published = mobilenet_body(architecture, input_shape=(32, 32, 3), weights=None)
    monkeypatch.setattr(imagenet, "mobilenet_body", lambda *_, **__: published)
    made, grey = network("mobilenet-v1-0.25", 32), pixels(1, 32)
    imagenet.load_imagenet_weights(made, architecture)

    def stem(model, inputs):  # without the last row and column, which see the padding
        return keras.Model(model.input, model.get_layer("conv1_bn").output)(inputs)[:, :-1, :-1]

    np.testing.assert_allclose(
        stem(made, grey), stem(published, grey.repeat(3, 3) * 2 - 1), atol=1e-5
    )


def test_mobilenet_v2_with_timms_weights_gives_timms_features():
    reference_features.hub_folder(imagenet.HUB_REPOSITORY)
    card = reference_features.card(reference_features.ODD_SIDE)
    architecture = Architecture.parse("mobilenet-v2-1.0")
    made = build_classifier(architecture, card.shape, 2)
    imagenet.load_imagenet_weights(made, architecture)
    features = keras.Model(made.input, made.layers[-1].input)(card[None] / np.float32(255))
    assert reference_features.similarity(imagenet.HUB_REPOSITORY, np.asarray(features)) > 0.99999


def test_the_twin_trains_the_function_that_the_network_then_computes():
    made, inputs = network("compact-0.5", 32), pixels(256, 32)
    for layer in made.layers:
        layer.momentum = layer.rate = 0.0  # remember only this batch, and drop nothing out
    trained = np.asarray(training_twin(made)(inputs, training=True))
    assert trained.std(axis=0).min() > 0.02
    np.testing.assert_allclose(made(inputs), trained, atol=0.01)
