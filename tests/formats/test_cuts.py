"""`--start-at` and `--stop-at` around layers that pvc lacks, and post-processing as steps."""

import re
import shlex
import zipfile

import h5py
import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.cuts import WHOLE, Cuts
from pvc.formats.tflite.records import FileOperator
from pvc.ir import tail
from pvc.ir.interpreter import run_graph
from support.frameworks import assert_agree, inputs_for, run_imported
from support.keras_models import KERAS_2_FILES
from support.tflite_files import Sheet, constant

WEIGHTS = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


def as_advised(path):
    """The model as the flags in its refusal cut it."""
    with pytest.raises(Refusal) as refusal:
        load_model(path, cuts=WHOLE)
    words = shlex.split(
        re.search(r"without those layers, give (.*?)\.( |$)", str(refusal.value))[1]
    )
    flags = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2])}  # noqa: B905
    return load_model(path, cuts=Cuts(**flags)), flags


def dense(s, x):
    weights = constant(WEIGHTS, np.float32)
    return s("FULLY_CONNECTED", x, weights, shape=(1, 3), table="FullyConnectedOptions")


def onnx_file(path, *nodes):
    """From `x`, a planar image, to the last node's output."""
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 4, 6, 5))
    y = onnx.helper.make_empty_tensor_value_info(nodes[-1].output[0])
    weights = onnx.numpy_helper.from_array(WEIGHTS[:, :, None, None], "w")
    graph = onnx.helper.make_graph(nodes, "net", [x], [y], [weights])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)]), path)
    return path


def node(kind, inputs, output, **attributes):
    return onnx.helper.make_node(kind, inputs.split(), [output], **attributes)


def test_both_ends_of_a_tflite_file(tmp_path):
    s, path = Sheet((1, 4)), tmp_path / "net.tflite"
    x = s("COS", s.x)
    path.write_bytes(s.bytes(s("MyDecoder", dense(s, x), s("RELU", dense(s, x)))))
    loaded, flags = as_advised(path)
    assert flags["stop_at"] == "fully_connected_1_0,relu_3_0"
    (x,) = inputs_for(loaded)
    assert_agree(run_graph(loaded.graph, [x]), [x @ WEIGHTS.T, (x @ WEIGHTS.T).clip(0)])


def test_both_ends_of_an_onnx_file(tmp_path):
    nodes = node("Atan", "x", "a"), node("Conv", "a w", "7"), node("NonZero", "7", "y")
    loaded, flags = as_advised(onnx_file(tmp_path / "net.onnx", *nodes))
    assert flags == {"start_at": "@1", "stop_at": "@1"}
    (x,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [x]), [np.einsum("nchw,oc->nohw", x, WEIGHTS)])


def test_no_cut_is_advised_that_loses_the_network(tmp_path):
    s, path = Sheet((1, 4)), tmp_path / "net.tflite"
    wide = s("PAD", s("COS", dense(s, s.x)), [[0, 0], [0, 1]], shape=(1, 4))
    path.write_bytes(s.bytes(dense(s, wide)))
    with pytest.raises(Refusal, match="COS") as refusal:
        load_model(path)
    assert "-at" not in str(refusal.value)
    with pytest.raises(Refusal, match="did you mean `pad_2_0`"):
        load_model(path, cuts=Cuts(start_at="pad_2"))


def test_a_first_lambda_is_left_out_and_never_run(tmp_path):
    with zipfile.ZipFile(KERAS_2_FILES) as archive:
        path = tmp_path / archive.extract("tutorial.h5", tmp_path)
    whole = load_model(path, cuts=Cuts(start_at="conv2d"))
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"Rescaling"', '"Lambda"')
    loaded, flags = as_advised(path)
    assert list(flags) == ["start_at"]
    assert "pixel_range" not in loaded.preprocessing
    inputs = inputs_for(loaded)
    assert_agree(run_imported(loaded, inputs), run_imported(whole, inputs))


def test_the_post_processing_of_an_ssd_becomes_a_step(tmp_path):
    s, path = Sheet((1, 4)), tmp_path / "net.tflite"
    boxes, scores = dense(s, s.x), s("LOGISTIC", dense(s, s.x))
    anchors = constant([[2, 4, 6, 8]], np.uint8, (0.5, 2))
    found = s("TFLite_Detection_PostProcess", boxes, scores, anchors)
    last, options = s.operators.pop(), {"num_classes": 2, "y_scale": 10.0}
    custom = bytes(flexbuffers.Dumps(options))
    s.operators.append(FileOperator(last.code, last.inputs, last.outputs, custom=custom))
    path.write_bytes(s.bytes(found))
    loaded = load_model(path)
    (step,) = loaded.tail
    assert (step.kind, step.inputs[:2], step.options) == (
        tail.DETECTION_POST_PROCESS,
        (0, 1),
        options,
    )
    assert step.inputs[2].tolist() == [[0, 1, 2, 3]]
    assert [output.name for output in loaded.graph.outputs] == [boxes.name, scores.name]


def test_an_arg_max_is_a_step_on_the_graphs_own_axis_or_is_compiled(tmp_path):
    nodes = node("Conv", "x w", "a"), node("ArgMax", "a", "y", axis=1, keepdims=0)
    path = onnx_file(tmp_path / "net.onnx", *nodes)
    cut, whole = load_model(path), load_model(path, cuts=WHOLE)
    (x,) = inputs_for(cut)
    (scores,) = run_graph(cut.graph, [cut.to_graph_layout(x)])
    wanted = np.einsum("nchw,oc->nohw", x, WEIGHTS).argmax(1)
    np.testing.assert_array_equal(scores.argmax(cut.tail[0].options["axis"]), wanted)
    np.testing.assert_array_equal(run_imported(whole, [x])[0], wanted)


def test_a_branch_on_a_fixed_shape_is_taken_when_the_model_is_read(tmp_path):
    branches = {
        f"{name}_branch": onnx.helper.make_graph(
            [node(kind, "x", name)], name, [], [onnx.helper.make_empty_tensor_value_info(name)]
        )
        for name, kind in (("then", "Atan"), ("else", "Relu"))
    }
    nodes = [node("Size", "x", "size"), node("Constant", "", "one", value_int=1)]
    nodes += [node("Equal", "size one", "is_one"), node("If", "is_one", "y", **branches)]
    loaded = load_model(onnx_file(tmp_path / "net.onnx", *nodes))
    (x,) = inputs_for(loaded)
    assert_agree(run_imported(loaded, [x]), [x.clip(0)])
