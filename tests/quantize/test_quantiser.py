import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import read_tflite, write_tflite
from pvc.ir import ops
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import quantization_of
from pvc.quantize import compare, needs_calibration, to_int8
from pvc.quantize.ranges import Histogram, Range
from pvc.quantize.steps import OptionalStep, helpful_steps
from support.floats import Net, in_float, kinds, real_inputs, relative_error, run_real, samples_of
from support.graphs import FAMILIES, network, random_graph, random_inputs
from support.oracle import run_oracle

RELU, RELU6 = ops.Activation.RELU, ops.Activation.RELU6
UNEVEN = np.geomspace(1, 0.002, 8)


def unseen_error(net, output, calibration=None):
    graph = net.finish([output])
    result = to_int8(graph, samples_of(net.noise(64) if calibration is None else calibration))
    test = net.noise()
    return relative_error(run_real(result.graph, test)[0], run_real(graph, test)[0]), result


def assert_runs_in_micro(graph):
    inputs = random_inputs(graph)
    for ours, theirs in zip(run_graph(graph, inputs), run_oracle(graph, inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def check_quantised(source):
    """The source's own weights are exact in int8, so its error is hard to match."""
    graph, test = in_float(source), real_inputs(source, 8, seed=1)
    result = to_int8(graph, samples_of(*real_inputs(source, 24)))
    assert_runs_in_micro(result.graph)
    assert [t.name for t in result.graph.outputs] == [t.name for t in graph.outputs]
    runs = (run_real(each, *test) for each in (graph, result.float_graph, result.graph, source))
    for wanted, equalised, got, own in zip(*runs, strict=True):
        assert relative_error(equalised, wanted) < 1e-3
        assert relative_error(got, wanted) < max(0.05, 1.5 * relative_error(own, wanted))


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(seed):
    check_quantised(random_graph(seed, size=10))


@pytest.mark.parametrize("family", FAMILIES)
def test_networks(family):
    check_quantised(network(family, size=16, depth=2))


@pytest.mark.parametrize("seed", range(20))
def test_a_model_with_all_its_scales_keeps_them_and_needs_no_data(seed):
    source = random_graph(
        seed, size=10, kinds=(ops.Conv2D, ops.DepthwiseConv2D, ops.Add, ops.Concat)
    )
    graph = in_float(source, keep_scales=True)
    assert not needs_calibration(graph)
    result = to_int8(graph, None)
    inputs = random_inputs(source)
    assert result.notes == ()
    for ours, theirs in zip(
        run_graph(result.graph, inputs), run_oracle(source, inputs), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_unequal_scales_at_a_join_are_requantised_and_noted():
    net = Net()
    x = net(ops.Requantize(), net.x, quantization=quantization_of(0.03))
    parts = [net(ops.Abs(), x, quantization=quantization_of(s, -128)) for s in (0.02, 0.05)]
    graph = net.finish([net(ops.Concat(3), *parts, quantization=quantization_of(0.05, -128))])
    result = to_int8(graph, None)
    assert kinds(result.graph) == "Abs Abs Requantize Concat"
    assert "1 tensor(s) are requantised" in result.notes[0]
    assert_runs_in_micro(result.graph)


def test_a_float_model_is_never_quantised_without_data():
    net = Net()
    graph = net.finish([net.conv(net.x)])
    assert needs_calibration(graph)
    with pytest.raises(Refusal, match="needs calibration"):
        to_int8(graph, None)
    with pytest.raises(Refusal, match="no calibration samples"):
        to_int8(graph, list)


def restored(net, x):
    """A depthwise layer that makes the narrow channels count as much as the wide ones."""
    return net.layer(ops.DepthwiseConv2D(), x, (1, 3, 3, 8), gains=1 / UNEVEN)


@pytest.mark.parametrize("activation", [RELU, RELU6])
def test_narrow_channels_are_equalised(activation):
    net = Net()
    narrow = net.conv(net.x, 8, gains=3 * UNEVEN, activation=activation)
    assert unseen_error(net, restored(net, narrow))[0] < 0.03


def test_equalisation_passes_through_sums_gates_and_joins():
    net = Net()
    a, b = (net.conv(net.x, 8, gains=UNEVEN) for _ in range(2))
    gate = net(ops.HardSigmoid(), net.conv(net(ops.Mean((1, 2), True), net.x), 8, 1))
    y = net(ops.Mul(), gate, net(ops.Add(activation=RELU), a, b))
    assert unseen_error(net, restored(net, net(ops.Concat(1), y, a)))[0] < 0.04


@pytest.mark.parametrize("function", [ops.HardSwish(), ops.Swish()])
def test_a_swish_is_split_only_if_its_channels_are_uneven(function):
    net = Net()
    error, result = unseen_error(
        net, restored(net, net(function, net.conv(net.x, 8, gains=UNEVEN)))
    )
    assert error < 0.04
    assert "1 swish or hard-swish" in result.notes[0]
    error, result = unseen_error(net, net.conv(net(function, net.conv(net.x, 8))))
    assert error < 0.04
    assert kinds(result.graph) == f"Conv2D {function.kind} Conv2D"


def test_bias_correction_leaves_no_offset():
    """Inputs far from zero turn each weight's rounding into an offset."""
    net = Net((1, 256))
    weights = net.rng.normal(size=(4, 256))
    weights[:, 0] = 40
    y = net(ops.FullyConnected(), net.x, weights, -10 * weights.sum(axis=1))
    graph, inputs = net.finish([y]), 10 + net.noise(256)
    int8 = to_int8(graph, samples_of(inputs)).graph
    errors = run_real(int8, inputs)[0] - run_real(graph, inputs)[0]
    assert np.abs(errors.mean(axis=0)).max() < 0.2  # it would be about 14


def test_a_rare_large_value_is_clipped_for_the_sake_of_the_rest():
    histogram = Histogram()
    histogram.add(np.random.default_rng(0).uniform(0, 1, (200, 50_000)))
    histogram.add(np.array([[10.0]]))
    assert 1 < histogram.best_range(Range(0, np.inf)).high < 9.9
    assert histogram.best_range(Range(0, 0.5)) == (0, 0.5)


def test_unscaled_samples_among_the_rest_are_left_out():
    net = Net()
    calibration = net.noise(400)
    calibration[::50] *= 255
    error, result = unseen_error(net, net.conv(net.conv(net.x, activation=RELU)), calibration)
    assert error < 0.04
    assert "8 of 400 calibration samples are left out" in result.notes[0]


def test_a_few_lit_frames_among_dark_ones_are_not_left_out():
    net = Net()
    graph, frames = net.finish([net.conv(net.x)]), net.rng.random((40, *net.x.shape), np.float32)
    frames[2:] /= 20
    int8 = to_int8(graph, samples_of(frames), input_range=(0, 1)).graph
    assert relative_error(run_real(int8, frames[:2])[0], run_real(graph, frames[:2])[0]) < 0.03


def test_pixels_meet_the_input_steps_and_their_scaling_costs_no_operator():
    net = Net()
    y = net.conv(net(ops.Add(), net(ops.Mul(), net.x, 1 / 127.5), -1))
    pixels = net.rng.integers(30, 200, (20, *net.x.shape)).astype(np.float32)
    graph = net.finish([y])
    int8 = to_int8(graph, samples_of(pixels), input_range=(0, 255)).graph
    assert int8.inputs[0].quantization == quantization_of(1, -128)
    assert kinds(int8) == "Reshape Conv2D"
    assert relative_error(run_real(int8, pixels)[0], run_real(graph, pixels)[0]) < 0.02


def test_dead_channels_and_blank_samples_still_give_a_model():
    net = Net()
    y = net(ops.Conv2D(activation=RELU), net.x, np.zeros((4, 1, 1, 4)), [0, 5, -1, 1e-9])
    graph, blank = net.finish([net(ops.Softmax(), net.dense(y))]), 0 * net.noise(1)
    result = to_int8(graph, samples_of(blank))
    assert_runs_in_micro(result.graph)
    np.testing.assert_allclose(
        run_real(result.graph, blank)[0], run_real(graph, blank)[0], atol=0.02
    )


def test_a_layer_that_overflows_is_named():
    net = Net()
    graph = net.finish([net.conv(net(ops.Log(), net.conv(net.x), name="logarithm"))])
    with pytest.raises(Refusal, match="'logarithm' is NaN or infinite"):
        to_int8(graph, samples_of(net.noise()))


def test_a_collapse_names_its_layer_even_after_a_trip_through_files():
    net = Net()
    y = net(ops.Tanh(), net.conv(net.conv(net.x), 8, gains=UNEVEN**2, name="crushed"))
    y = net(ops.Mul(), y, UNEVEN**-2)
    result = unseen_error(net, net.dense(y))[1]
    assert "The worst layer is Conv2D 'crushed'" in result.comparison.collapse()
    graphs = (read_tflite(write_tflite(graph)) for graph in (result.float_graph, result.graph))
    worst = compare(*graphs, samples_of(net.noise())()).worst_layers(1)[0]
    assert (worst.name, worst.loss > 0.4) == ("crushed", True)


def test_scores_lost_beside_boxes_are_a_collapse():
    net = Net()
    scores = net(ops.Logistic(), net.conv(net.x), name="scores")
    result = unseen_error(net, net(ops.Concat(3), net.conv(net.x, gains=200), scores))[1]
    assert "'scores'" in result.comparison.collapse()
    assert "separate outputs" in result.comparison.collapse()


def sparse_scores(net, bias):
    """Nearly all are far below one step of a sigmoid."""
    return net(ops.Logistic(), net(ops.Add(), net.conv(net.x, 80, gains=3), bias), name="scores")


@pytest.mark.parametrize("bias", [-15, -30], ids=["a few objects", "none in the samples"])
def test_sparse_scores_lost_beside_boxes_are_a_collapse(bias):
    net = Net()
    joined = net(ops.Concat(3), net.conv(net.x, gains=100), sparse_scores(net, bias))
    assert "'scores'" in unseen_error(net, joined)[1].comparison.collapse()


def test_sparse_scores_are_judged_by_the_few_that_are_high():
    nets = Net(), Net()
    graph, deaf = (n.finish([sparse_scores(n, b)]) for n, b in zip(nets, (-15, -19), strict=True))
    samples = samples_of(nets[0].noise(64))
    assert to_int8(graph, samples).comparison.collapse() is None
    comparison = compare(graph, to_int8(deaf, samples).graph, samples())
    assert comparison.outputs[0].rms < 1 / 256
    assert comparison.collapse()


@pytest.mark.parametrize("gains", [[500, 1], [300] * 4 + [0.5] * 80], ids=["few", "many"])
def test_narrow_channels_of_one_output_are_judged_apart(gains):
    net = Net()
    comparison = unseen_error(net, net.dense(net.x, len(gains), gains=gains))[1].comparison
    assert "channel" in comparison.collapse() and "separate outputs" in comparison.collapse()
    assert comparison.collapse(by_channel=False) is None


def test_quiet_features_are_no_collapse():
    net = Net()
    features = net.conv(net.x, 8, gains=UNEVEN, activation=RELU)
    assert unseen_error(net, features)[1].comparison.collapse() is None


@pytest.mark.parametrize("harmful", OptionalStep)
def test_only_a_step_that_harms_is_left_out(harmful):
    def losses(steps, numbers=range(50)):
        return np.full(len(numbers), 10.0 * (harmful in steps) + 9 - len(steps))

    trials = SimpleNamespace(full=losses, quick=losses, rough=losses)
    assert helpful_steps(frozenset(OptionalStep), trials, np.zeros(50)) == set(OptionalStep) - {
        harmful
    }


def test_biases_are_not_corrected_for_the_background_at_the_cost_of_the_scores():
    """The faint background rounds to zero. Making up for that would raise every score."""
    net = Net((1, 8, 8, 64))
    logits = net(ops.Conv2D(), net.x, np.ones((1, 1, 1, 64)), [-10])
    graph = net.finish([net(ops.Logistic(), logits)])
    inputs = np.zeros((40, *net.x.shape), np.float32)
    inputs[..., 1:] = 0.02
    inputs[:, 0, 5, 5] = np.c_[net.rng.uniform(8, 12, 40), np.zeros((40, 63))]
    result = to_int8(graph, samples_of(inputs), input_range=(0, 12))
    assert np.abs(run_real(result.graph, inputs)[0] - run_real(graph, inputs)[0]).max() < 0.04
    assert "without bias correction" in result.notes[0]


def test_an_unsure_classifier_is_no_collapse():
    net = Net()
    result = unseen_error(net, net(ops.Softmax(), net.dense(net.x, 200, gains=0.01)))[1]
    assert result.comparison.agreement < 0.5
    assert result.comparison.collapse() is None


def test_memory_does_not_grow_with_the_samples():
    net = Net((1, 16, 16, 4))
    graph = net.finish([net.conv(net.x, size=1)])

    def peak(count):
        tracemalloc.start()
        to_int8(graph, lambda: (net.noise(1) for _ in range(count)))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6000) < 1.1 * peak(600)


def test_the_same_data_gives_the_same_bytes():
    source = network("se", size=12, depth=1)
    samples = samples_of(*real_inputs(source, 300))
    assert len({write_tflite(to_int8(in_float(source), samples).graph) for _ in range(2)}) == 1


@pytest.mark.parametrize("name", ["resnet8_float.tflite", "resnet8.h5"])
def test_resnet8_stays_near_float(corpus, name):
    def pixels(part):
        paths = sorted((corpus / "data/cifar10" / part).rglob("*.png"))
        return np.array([[np.array(Image.open(path))] for path in paths], np.float32)

    graph, test = load_model(corpus / "models" / name).graph, pixels("test")[::2]
    int8 = to_int8(graph, samples_of(pixels("calibration"))).graph
    assert np.sqrt(np.mean((run_real(int8, test)[0] - run_real(graph, test)[0]) ** 2)) < 0.012


def test_a_model_too_large_to_calibrate_is_refused_at_once():
    net = Net((1, 2000, 2000, 3))
    with pytest.raises(Refusal, match="limits for int8"):
        to_int8(net.finish([net.conv(net.x, size=99)]), list)
