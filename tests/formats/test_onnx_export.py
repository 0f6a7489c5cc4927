from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from pvc.formats.onnx.export import export_onnx
from pvc.formats.onnx.read import import_onnx
from pvc.ir import Graph, Node, ops
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import to_real
from pvc.runtime.onnx import OnnxEngine
from support.frameworks import assert_agree, run_imported, transposes
from support.graphs import FAMILIES, KINDS, network, operator_graph, random_graph, random_inputs


def in_float(graph):
    def real(tensor):
        data = None if tensor.data is None else to_real(tensor.data, tensor)
        return replace(tensor, dtype=np.dtype(np.float32), quantization=None, data=data)

    new = {tensor: real(tensor) for tensor in (*graph.consumers, *graph.producer)}
    nodes = [Node(n.op, tuple(map(new.get, n.inputs)), new[n.output], n.name) for n in graph.nodes]
    return Graph(
        tuple(nodes), tuple(map(new.get, graph.inputs)), tuple(map(new.get, graph.outputs))
    )


def real_inputs(graph):
    return list(map(to_real, random_inputs(graph), graph.inputs))


def run_exported(graph, inputs):
    model = export_onnx(graph)
    onnx.checker.check_model(model, full_check=True)
    return OnnxEngine(model.SerializeToString(), 1).run(inputs)


def steps_apart(graph):
    """How far ONNX Runtime's outputs are from TFLite Micro's, in steps of their scales."""
    found = run_exported(graph, real_inputs(graph))
    pairs = zip(found, run_graph(graph, random_inputs(graph)), graph.outputs, strict=True)
    return np.concatenate([np.abs(a - to_real(b, end)).ravel() / end.scale for a, b, end in pairs])


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_each_operator_is_exported_in_float_and_in_int8(kind):
    for seed in range(4):
        graph = operator_graph(kind, seed)
        inputs = real_inputs(graph)
        assert_agree(run_exported(in_float(graph), inputs), run_graph(in_float(graph), inputs))
        # TFLite Micro places bilinear samples with only 10 bits.
        assert steps_apart(graph).max() < (3.1 if kind is ops.ResizeBilinear else 2.1)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_are_exported_and_read_back(seed):
    quantised = random_graph(seed)
    graph, inputs = in_float(quantised), real_inputs(quantised)
    expected = run_graph(graph, inputs)
    assert_agree(run_exported(graph, inputs), expected, 1e-3)
    assert np.median(steps_apart(quantised)) < 1.1
    if not any(isinstance(node.op, ops.Curve) for node in graph.nodes):
        assert_agree(run_imported(import_onnx(export_onnx(graph), None), inputs), expected, 1e-3)


def test_onnx_runtime_runs_the_layers_of_a_network_with_branches_in_integers(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(export_onnx(network("residual")).SerializeToString(), options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert "QLinearAdd" in kinds
    assert not {"Conv", "FusedConv", "Add", "Gemm"} & set(kinds)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_int8_network_keeps_its_integers_and_one_layout(family):
    graph = network(family)
    model = export_onnx(graph)
    assert steps_apart(graph).mean() < 2
    stored = sum(len(t.raw_data) for t in model.graph.initializer if t.data_type == t.INT8)
    assert stored >= sum(n.inputs[1].size for n in graph.nodes if isinstance(n.op, ops.Weighted))
    again = import_onnx(model, None)
    assert again.kind == "quantized"
    assert transposes(again) <= sum(isinstance(node.op, ops.Transpose) for node in graph.nodes)
