"""Whole graphs against TFLite Micro. benchmarks/fuzz_backend.py runs thousands more."""

import numpy as np
import pytest

from pvc.backend.compiled import Objective
from pvc.formats import load_model
from pvc.ir import ops
from pvc.ir.quantization import for_range
from support.backend import assert_exact, wrong_graphs
from support.graphs import KINDS, operator_graph, random_graph
from support.grower import Grower
from support.networks import FAMILIES, conv, network
from support.oracle import exposed

GOALS = ("balanced", "speed", "ram")
CORES = ("esp32", "cortex-m7", "cortex-a72", "sanitized", "rv32imc", "cortex-m0plus", "esp32s3")


@pytest.mark.parametrize("core", CORES)
def test_each_operator(core):
    graphs = [operator_graph(kind, seed) for seed, kind in enumerate(KINDS)]
    assert wrong_graphs(graphs, {core: ["balanced"]}) == []


@pytest.mark.parametrize("core", CORES)
def test_random_graphs_under_each_schedule(core):
    first = 100 * CORES.index(core)
    graphs = [random_graph(seed, steps=7) for seed in range(first, first + 8)]
    assert wrong_graphs(graphs, {core: GOALS}) == []


@pytest.mark.parametrize(
    ("core", "objective"), [("esp32", "ram"), ("cortex-m7", "balanced"), ("host", "ram")]
)
def test_the_usual_families_of_network(core, objective):
    for half in (FAMILIES[::2], FAMILIES[1::2]):
        graphs = [network(family, (20, 28), 2, 6) for family in half]
        assert wrong_graphs(graphs, {core: [objective]}) == []


def test_a_graph_that_computes_nothing():
    g = Grower(0)
    assert_exact(g.finish(g.add(ops.Reshape((1, 12)), g.input((1, 3, 4)))), "sanitized")


def test_several_images_in_one_tensor():
    g = Grower(0)
    x = conv(g, g.input((3, 6, 5, 4)), 5)
    assert_exact(g.finish(g.add(ops.MaxPool2D(window=(2, 2), stride=(2, 2)), x)), "sanitized")


def test_a_table_that_falls_is_not_moved_past_a_pool():
    g = Grower(0)
    x = g.add(ops.Abs(), conv(g, g.input((1, 6, 6, 4)), 5, activation=ops.Activation.NONE))
    graph = g.finish(g.add(ops.MaxPool2D(window=(2, 2), stride=(2, 2)), x))
    assert len(assert_exact(graph, "host").layers) == 3


@pytest.mark.parametrize("spelling", ["swish", "hard swish", "mish"])
def test_an_activation_spelt_in_several_operators_is_one_table(spelling):
    g = Grower(0)
    x = conv(g, g.input((1, 9, 9, 4)), 8, activation=ops.Activation.NONE)
    gates = {
        "swish": lambda: g.add(ops.Logistic(), x),
        "hard swish": lambda: g.add(ops.Add(activation=ops.Activation.RELU6), x, g.constant([3.0])),
        "mish": lambda: g.add(ops.Tanh(), g.add(ops.Softplus(), x)),
    }
    graph = g.finish(g.add(ops.Mul(), x, gates[spelling]()))
    assert [layer.kernel for layer in assert_exact(graph, "host").layers[1:]] == ["table"]


def test_a_softmax_over_many_equal_values():
    g = Grower(0)
    x = g.add(ops.Requantize(), g.input((1, 2, 300)), quantization=for_range(-90, 90))
    assert_exact(g.finish(g.add(ops.Softmax(beta=0.5), x)), "sanitized")


@pytest.mark.parametrize("valid", [True, False])
def test_dead_channels_cost_nothing_and_change_nothing(valid):
    def graph(dead):
        g = Grower(0)
        x = conv(g, g.input((1, 12, 12, 8)), 32, 1)
        weights, bias = g.builder.producer[x].inputs[1:]
        weights.data[:dead] = 0
        bias.data[:dead] = np.resize([-9000, -9000, -9000, 9000], dead)
        x = conv(g, conv(g, x, None, valid=valid), 8, 1)
        return g.finish(x)

    whole, pruned = (assert_exact(graph(dead), "host") for dead in (0, 24))
    # Beside padding, a constant that is not the zero point still varies along the border.
    assert [layer.shape[3] for layer in pruned.layers[:1]] == [8 if valid else 16]
    assert pruned.macs == whole.macs and pruned.instructions < 0.6 * whole.instructions


@pytest.mark.parametrize(
    "name", ["vww_96", "resnet8", "kws", "ad01", "person_detect", "mcunet_vww"]
)
def test_every_tensor_of_a_real_model(corpus, name):
    """A softmax hides rounding faults, so each tensor is made an output."""
    graph = load_model(corpus / "models" / f"{name}_int8.tflite").graph
    assert_exact(exposed(graph), "cortex-m7", Objective("speed"))
