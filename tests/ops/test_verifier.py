import numpy as np
import pytest

from pvc.errors import Refusal
from pvc.ir import Graph, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.quantization import quantization_of
from pvc.ir.verifier import check_graph
from support.floats import Net


def test_every_broken_rule_is_listed_with_its_node_and_value():
    builder = GraphBuilder()
    x = builder.input("x", (1, 4), np.int8, quantization_of(0.5, 3))
    y = builder.add(ops.Softmax(), x, name="scores", quantization=quantization_of(0.25, -128))
    z = builder.add(ops.Concat(1), x, y, name="joined")
    with pytest.raises(Refusal) as refusal:
        check_graph(builder.finish([z]))
    assert "Softmax 'scores': The output's scale is 1/256. Here, it is 0.25." in str(refusal.value)
    assert "Concat 'joined': The inputs and the output have the same scale" in str(refusal.value)


def test_nodes_out_of_order_are_refused():
    net = Net()
    graph = net.finish([net(ops.Tanh(), net(ops.Relu(), net.x))])
    with pytest.raises(Refusal, match="nothing before it writes"):
        check_graph(Graph(graph.nodes[::-1], graph.inputs, graph.outputs))


def test_a_nan_weight_is_refused():
    net = Net()
    with pytest.raises(Refusal, match="NaN"):
        check_graph(net.finish([net(ops.Mul(), net.x, np.nan)]))


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (ops.ResizeNearest((1 << 20, 1 << 20)), "over the limit"),
        (ops.MaxPool2D(window=(9, 9)), "does not fit its 8x8 input"),
        (ops.MaxPool2D(window=(2, 2), padding=(2, 0, 0, 0)), "only padding"),
        (ops.Reshape((1, 7)), "cannot become"),
        (ops.Transpose((0, 1, 1, 3)), "no order"),
        (ops.Mean((4,)), "do not fit"),
    ],
)
def test_impossible_shapes_are_refused(op, cause):
    net = Net()
    with pytest.raises(Refusal, match=cause):
        net(op, net.x)
