"""ONNX's own test vectors: pvc may refuse a case, and may never get one wrong."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from pvc.errors import Refusal
from pvc.formats.onnx import numeric, spatial
from pvc.formats.onnx.read import CONVERTERS, import_onnx
from support.frameworks import run_imported


def as_tensor(value, name):
    is_proto = isinstance(value, onnx.TensorProto)
    tensor = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
    tensor.name = name
    return tensor


def with_one_flat_input(model, inputs):
    """The other inputs become weights. Being flat, the first has no batch for pvc to cut."""
    graph, first = model.graph, model.graph.input[0]
    graph.initializer.extend(map(as_tensor, inputs[1:], [v.name for v in graph.input[1:]]))
    graph.initializer.append(as_tensor(np.array(inputs[0].shape, np.int64), "full shape"))
    graph.node.insert(0, onnx.helper.make_node("Reshape", ["flat", "full shape"], [first.name]))
    kind = first.type.tensor_type.elem_type
    first.CopyFrom(onnx.helper.make_tensor_value_info("flat", kind, [1, inputs[0].size]))
    return model


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    return [
        case
        for case in collected
        if all(node.op_type in CONVERTERS for node in case.model.graph.node)
        and "expanded" not in case.name
        and "int16" not in case.name  # such an output is given as its real values
        and isinstance(first := next(iter(case.data_sets[0][0]), None), np.ndarray)
        and first.dtype.name in ("float32", "float64", "uint8", "int8")
    ]


def test_each_vector_is_matched_or_refused(cases):
    matched = Counter()
    for case in cases:
        inputs, expected = case.data_sets[0]
        kind = case.model.graph.node[0].op_type
        try:
            loaded = import_onnx(with_one_flat_input(case.model, inputs), None)
        except Refusal:
            continue
        found = run_imported(loaded, [inputs[0].reshape(1, -1).astype(np.float32)])
        for ours, theirs, end in zip(found, expected, loaded.graph.outputs, strict=True):
            wanted = onnx.numpy_helper.to_array(as_tensor(theirs, ""))
            if wanted.dtype.itemsize == 1 and end.quantization:
                shift = 128 + np.iinfo(wanted.dtype).min
                wanted = (wanted.astype(int) - shift - end.zero_point) * end.scale
            assert ours.shape == wanted.shape, case.name
            np.testing.assert_allclose(ours, wanted.astype(float), 1e-3, 1e-4, err_msg=case.name)
        matched[kind] += 1
    # The vectors for layer normalisation all ask for its statistics too, and those for logic
    # have inputs of other types.
    unmatched = {*numeric.CONVERTERS, *spatial.CONVERTERS} - set(matched)
    assert unmatched == {"LayerNormalization", "And", "Or", "Not", "Equal", "Where"}
    assert matched.total() > 350
