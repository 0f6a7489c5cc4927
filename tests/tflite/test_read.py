import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from PIL import Image

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import load_tflite, read_tflite, write_tflite
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize import needs_calibration, to_int8
from support.floats import in_float, kinds, real_inputs, relative_error, run_real
from support.graphs import network, random_graph, random_inputs
from support.litert import run_litert
from support.oracle import exposed, run_oracle
from support.tflite_files import Sheet, constant, damaged_bytes, damaged_records, survives

RNG = np.random.default_rng(0)
IMAGE = (1, 4, 6, 8)
WINDOW = {"Padding": 1, "StrideH": 1, "StrideW": 1, "DilationHFactor": 1, "DilationWFactor": 1}


def conv(s, x, weights, bias=None, **more):
    bias = bias or constant(np.zeros(weights.shape[0]), np.float32)
    return s("CONV_2D", x, weights, bias, table="Conv2DOptions", **WINDOW, **more)


def flatten_with_open_batch(s):
    shape = s("SHAPE", s.x, shape=(4,), kind="INT32", table="ShapeOptions", OutType=2)
    slicing = {"table": "StridedSliceOptions", "ShrinkAxisMask": 1}
    batch = s("STRIDED_SLICE", shape, [0], [1], [1], shape=(), **slicing)
    target = s("PACK", batch, -1, shape=(2,), table="PackOptions", ValuesCount=2)
    return s("RESHAPE", s.x, target, shape=(1, 192))


def dilated(s):
    split = s("SPACE_TO_BATCH_ND", s.x, [2, 3], [[2, 2], [3, 3]], shape=(6, 4, 4, 8))
    y = conv(s, split, constant(RNG.normal(size=(2, 3, 3, 8)), np.float32), shape=(6, 2, 2, 2))
    return s("BATCH_TO_SPACE_ND", y, [2, 3], [[0, 0], [0, 0]], shape=(1, 4, 6, 2))


def between_batches(s):
    split = s("SPACE_TO_BATCH_ND", s.x, [2, 2], [[1, 1], [0, 0]], shape=(4, 3, 3, 8))
    return s("BATCH_TO_SPACE_ND", s("ABS", split), [2, 2], [[1, 0], [0, 2]], shape=(1, 5, 4, 8))


def real(*shape):
    return constant(RNG.normal(size=shape), np.float32)


def one(code, *inputs, **more):
    return lambda s: s(code, s.x, *inputs, **more)


def sliced(begin, end, steps, shape, **masks):
    return one(
        "STRIDED_SLICE", begin, end, steps, shape=shape, table="StridedSliceOptions", **masks
    )


FLOAT_FILES = {
    "open batch": flatten_with_open_batch,
    "dilated": dilated,
    "between batches": between_batches,
    "split": lambda s: s(
        "SPLIT", -1, s.x, shape=[(1, 4, 6, 4)] * 2, table="SplitOptions", NumSplits=2
    ),
    "split_v": one(
        "SPLIT_V",
        [1, -1],
        2,
        shape=[(1, 4, 1, 8), (1, 4, 5, 8)],
        table="SplitVOptions",
        NumSplits=2,
    ),
    "unpack": one("UNPACK", shape=[(1, 6, 8)] * 4, table="UnpackOptions", Num=4, Axis=1),
    "pack": lambda s: s(
        "PACK",
        s.x,
        s("NEG", s.x),
        shape=(1, 4, 2, 6, 8),
        table="PackOptions",
        ValuesCount=2,
        Axis=2,
    ),
    "slice": one("SLICE", [0, 1, 2, 3], [1, -1, 2, 4], shape=(1, 3, 2, 4)),
    "backwards": sliced([0, 0, -2], [0, 0, 0], [1, -1, -2], (1, 4, 2, 8), BeginMask=3, EndMask=3),
    "ellipsis": sliced(
        [0, 0, -1],
        [0, 0, 0],
        [1, 1, 1],
        (1, 4, 6, 1),
        EllipsisMask=1,
        NewAxisMask=2,
        ShrinkAxisMask=4,
    ),
    "gather": one("GATHER", [[3, 1], [0, 7]], shape=(1, 4, 6, 2, 2), table="GatherOptions", Axis=3),
    "tile": one("TILE", [1, 2, 1, 3], shape=(1, 8, 6, 24)),
    "mirror": one(
        "MIRROR_PAD",
        [[0, 0], [2, 1], [1, 3], [0, 0]],
        shape=(1, 7, 10, 8),
        table="MirrorPadOptions",
    ),
    "reverse": one("REVERSE_V2", [2]),
    "squeeze": one("SQUEEZE", shape=(4, 6, 8), table="SqueezeOptions"),
    "expand": one("EXPAND_DIMS", -2, shape=(1, 4, 6, 1, 8)),
    "to space": one(
        "DEPTH_TO_SPACE", shape=(1, 8, 12, 2), table="DepthToSpaceOptions", BlockSize=2
    ),
    "to depth": one(
        "SPACE_TO_DEPTH", shape=(1, 2, 3, 32), table="SpaceToDepthOptions", BlockSize=2
    ),
    "matmul": one(
        "BATCH_MATMUL", real(6, 3), shape=(1, 4, 8, 3), table="BatchMatMulOptions", AdjX=True
    ),
    "dense": one("FULLY_CONNECTED", real(3, 48), None, shape=(4, 3), table="FullyConnectedOptions"),
    "divide": one("DIV", real(8), table="DivOptions"),
    "distance": one("SQUARED_DIFFERENCE", real(8)),
    "roots": lambda s: s("ADD_N", s("RSQRT", s("EXP", s.x)), s("SQRT", s("SQUARE", s.x)), s.x),
    "clamps": lambda s: s("RELU_0_TO_1", s("GELU", s("RELU_N1_TO_1", s.x), table="GeluOptions")),
    "power": one("POW", constant(3, np.float32)),
    "log_softmax": one("LOG_SOFTMAX"),
    "l2": one("L2_NORMALIZATION", table="L2NormOptions"),
}


@pytest.mark.parametrize("case", FLOAT_FILES)
def test_float_operators(case):
    sheet = Sheet(IMAGE)
    outputs = FLOAT_FILES[case](sheet)
    data = sheet.bytes(*(outputs if isinstance(outputs, tuple) else [outputs]))
    x = np.random.default_rng(1).normal(size=IMAGE).astype(np.float32)
    graph = read_tflite(data)
    for ours, theirs in zip(run_graph(graph, [x]), run_litert(data, x), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
    assert kinds(graph) == {"open batch": "Reshape", "dilated": "Conv2D"}.get(case, kinds(graph))


@pytest.mark.parametrize("seed", range(25))
def test_written_files_read_back(seed):
    source = random_graph(seed, size=10)
    loaded, inputs = load_tflite(write_tflite(source)), random_inputs(source)
    assert loaded.kind == "int8"
    assert [t.name for t in loaded.graph.outputs] == [t.name for t in source.outputs]
    for ours, wanted in zip(
        run_graph(loaded.graph, inputs), run_graph(source, inputs), strict=True
    ):
        np.testing.assert_array_equal(ours, wanted, strict=True)
    graph, batch = in_float(source), real_inputs(source, 1)
    again = run_real(read_tflite(write_tflite(graph)), *batch)
    for ours, wanted in zip(again, run_real(graph, *batch), strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-5, atol=1e-6)


def test_float_ends_are_cut_off_and_a_float_function_inside_becomes_a_table():
    s = Sheet((1, 256))
    y = s("DEQUANTIZE", s("QUANTIZE", s.x, kind="INT8", scale=(0.03, 5)), kind="FLOAT32")
    y = s("QUANTIZE", s("NEG", s("ELU", y)), kind="INT8", scale=(0.02, 60))
    data = s.bytes(s("DEQUANTIZE", y, kind="FLOAT32"))
    loaded, x = load_tflite(data), np.arange(-128, 128, dtype=np.int8)[None]
    graph = loaded.graph
    assert (loaded.kind, kinds(graph), graph.inputs[0].zero_point) == ("int8", "Curve", 5)
    wanted = to_tensor(run_oracle(data, [to_real(x, graph.inputs[0])])[0], graph.outputs[0])
    np.testing.assert_array_equal(run_graph(graph, [x])[0], wanted)


@pytest.mark.parametrize(
    ("dtype", "offset", "note"), [(np.uint8, 128, "legacy uint8"), (np.int8, 0, "zero point")]
)
def test_weights_with_a_zero_point_are_requantised(dtype, offset, note):
    s = Sheet(IMAGE, np.dtype(dtype).name.upper(), (0.02, offset))
    weights = RNG.integers(-128, 128, (5, 1, 1, 8))
    bias = constant(RNG.integers(-900, 900, 5), scale=(0.02 * 0.01, 0))
    stored = constant(weights + offset, dtype, (0.01, offset - 30))
    loaded = load_tflite(
        s.bytes(conv(s, s.x, stored, bias, shape=(1, 4, 6, 5), scale=(0.1, offset)))
    )
    assert note in loaded.notes[0]
    assert not needs_calibration(loaded.graph)
    result = to_int8(loaded.graph, None)
    assert "1 layer(s) are requantised" in result.notes[0]
    x = RNG.integers(-128, 128, IMAGE, np.int8)
    wanted = (x @ (weights[:, 0, 0] + 30).T + bias.data) * 0.02 * 0.01 / 0.1
    assert np.abs(run_oracle(result.graph, [x])[0] - wanted.clip(-128, 127)).max() < 1


@pytest.mark.parametrize("form", ["float16", "dynamic"])
def test_compressed_weights_are_a_float_model(form):
    s = Sheet(IMAGE)
    steps = RNG.integers(-127, 128, (5, 1, 1, 8))
    weights = constant(steps, np.int8, (1 / 64, 0))
    if form == "float16":
        s("ABS", s.x)
        weights = s("DEQUANTIZE", constant(steps / 64, np.float16), s.x, shape=steps.shape)
    loaded = load_tflite(s.bytes(conv(s, s.x, weights, shape=(1, 4, 6, 5))))
    assert (loaded.kind, needs_calibration(loaded.graph)) == ("float", True)
    x = RNG.normal(size=IMAGE).astype(np.float32)
    np.testing.assert_allclose(
        run_graph(loaded.graph, [x])[0], x @ steps[:, 0, 0].T / 64, atol=1e-5
    )


def test_broadcasting():
    s, x = Sheet((1, 3)), np.float32([[1, 2, 3]])
    graph = read_tflite(s.bytes(s("BROADCAST_TO", s.x, [2, 4, 3], shape=(2, 4, 3))))
    np.testing.assert_array_equal(run_graph(graph, [x])[0], np.broadcast_to(x, (2, 4, 3)))


def test_an_open_size_comes_from_the_flag():
    s = Sheet((1, 1, 1, 8), open_axes=(0, 1, 2))
    data = s.bytes(conv(s, s.x, real(2, 1, 1, 8), shape=(1, 1, 1, 2)))
    with pytest.raises(Refusal, match="--input-size"):
        load_tflite(data)
    assert load_tflite(data, (9, 7)).graph.outputs[0].shape == (1, 9, 7, 2)
    with pytest.raises(Refusal, match="is fixed at"):
        load_tflite(write_tflite(network("plain", 8, 1)), (9, 7))


def test_all_unsupported_operators_are_named_at_once():
    s = Sheet(IMAGE)
    y = s.x
    for code in (
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "RELU",
        "WHILE",
        "MyLayer",
        *["COS"] * 5,
        "TOPK_V2",
    ):
        y = s(code, y)
    with pytest.raises(Refusal) as refusal:
        load_tflite(s.bytes(y))
    lstm, loop, custom, cosine, top = str(refusal.value).splitlines()[1:]
    assert "LSTM at operator 0" in lstm and "recurrent state" in lstm
    assert "WHILE at operator 2 ('while_2_0'): it is control flow" in loop
    assert "MyLayer at operator 3" in custom and "custom operator" in custom
    assert "and 2 more" in cosine
    assert "post-processing" in top


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (one("RELU", shape=(1, 1 << 20, 1 << 20, 8)), "more than"),
        (one("TILE", [1, 1 << 14, 1 << 14, 1]), "over the limit"),
        (one("RELU", shape=(1, 4, 6, 9)), "the file says"),
        (one("FULLY_CONNECTED", None), "input 1 is missing"),
        (lambda s: s("MEAN", s.x, s.x), "must be a constant"),
        (one("CAST", kind="STRING"), "STRING"),
    ],
)
def test_nonsense_is_refused_with_its_cause(build, cause):
    sheet = Sheet(IMAGE)
    with pytest.raises(Refusal, match=cause):
        load_tflite(sheet.bytes(build(sheet)))


def test_a_file_cut_short_anywhere_is_refused():
    data = write_tflite(network("residual", 8, 1))
    for length in range(8, len(data) - 8, 53):
        with pytest.raises(Refusal, match="damaged or cut short"):
            load_tflite(data[:length])


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_records])
def test_damaged_files_load_or_are_refused(damage):
    rng = np.random.default_rng(0)
    graphs = [random_graph(seed, steps=3, size=5) for seed in range(15)]
    files = [write_tflite(graph) for graph in (*graphs, *map(in_float, graphs[:5]))]
    assert {survives(damage(data, rng)) for data in files * 15} == {True, False}


def metadata(mean, std, file_name):
    b = flatbuffers.Builder()

    def table(fields, kinds=()):
        b.StartObject(8)
        for place, offset in fields.items():
            b.PrependUOffsetTRelativeSlot(place, offset, 0)
        for place, kind in kinds:
            b.PrependUint8Slot(place, kind, 0)
        return b.EndObject()

    def only(offset):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(offset)
        return b.EndVector()

    options = table(dict(enumerate(b.CreateNumpyVector(np.float32(v)) for v in (mean, std))))
    source = table({4: only(table({1: options}, [(0, 1)]))})
    scores = table({6: only(table({0: b.CreateString(file_name)}, [(2, 2)]))})
    b.Finish(table({3: only(table({2: only(source), 3: only(scores)}))}), b"M001")
    return bytes(b.Output())


def test_metadata_tells_the_pixels_and_the_labels():
    s = Sheet((1, 4, 4, 3))
    y = s("MEAN", s.x, [1, 2], shape=(1, 3))
    file = io.BytesIO(s.bytes(y, metadata=metadata([127.5], [64], "names.txt")))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("names.txt", "\ufeffcat\r\ncrème\r\ndog\r\n\r\n")
    loaded = load_tflite(file.getvalue())
    assert loaded.preprocessing == {"pixel_range": (0, 255), "mean": (127.5,), "std": (64,)}
    assert loaded.labels == ("cat", "crème", "dog")


def test_the_corpus_equals_micro_after_every_operator(corpus):
    paths = [path for path in (corpus / "models").glob("*_int8.tflite") if "lstm" not in path.name]
    assert len(paths) > 10
    for path in paths:
        graph = load_model(path).graph
        inputs = random_inputs(graph)
        values = dict(zip(graph.producer, run_graph(exposed(graph), inputs), strict=True))
        for tensor, theirs in zip(values, run_oracle(exposed(graph), inputs), strict=True):
            np.testing.assert_array_equal(values[tensor], theirs, f"{path.name}: {tensor.name}")
        if path.name.startswith(("mcunet", "selfie")):  # their ends are float
            inputs = list(map(to_real, inputs, graph.inputs))
        for tensor, theirs in zip(
            graph.outputs, run_oracle(path.read_bytes(), inputs), strict=True
        ):
            wanted = to_tensor(theirs, tensor) if theirs.dtype.kind == "f" else theirs
            np.testing.assert_array_equal(values[tensor], wanted, path.name)


@pytest.mark.parametrize(("name", "tolerance"), [("resnet8_float", 1e-4), ("kws_dynamic", 0.05)])
def test_the_corpus_float_models_equal_litert(corpus, name, tolerance):
    """LiteRT rounds a dynamic-range model's activations as it goes."""
    path = corpus / "models" / f"{name}.tflite"
    graph = load_model(path).graph
    x = np.random.default_rng(0).uniform(0, 9, graph.inputs[0].shape).astype(np.float32)
    assert relative_error(run_graph(graph, [x])[0], run_litert(path.read_bytes(), x)[0]) < tolerance


def test_the_corpus_uint8_model_keeps_its_answers(corpus):
    path = corpus / "models/mobilenet_v1_025_128_uint8.tflite"
    graph = to_int8(load_model(path).graph, None).graph
    errors = []
    for image in sorted((corpus / "data/objects").rglob("*.jpg"))[::40]:
        pixels = np.array(Image.open(image).convert("RGB").resize((128, 128)))[None]
        ours = run_graph(graph, [(pixels ^ 0x80).view(np.int8)])[0].astype(int) + 128
        errors.append(np.abs(ours - run_litert(path.read_bytes(), pixels)[0]).max())
    assert np.median(errors) < 16


def test_the_corpus_model_with_state_is_refused(corpus):
    with pytest.raises(Refusal, match=r"(?s)mnist_lstm.*at operator.*recurrent state"):
        load_model(corpus / "models/mnist_lstm_int8.tflite")


def test_media_pipes_own_transposed_convolution(corpus):
    """Only LiteRT's XNNPACK delegate has that operator."""
    path = corpus / "models/selfie_segmentation_f16.tflite"
    x = np.random.default_rng(0).uniform(0, 1, (1, 256, 256, 3)).astype(np.float32)
    (wanted,) = run_litert(path.read_bytes(), x, delegates=True)
    assert relative_error(run_graph(load_model(path).graph, [x])[0], wanted) < 1e-3
