"""Small ONNX models, written in ONNX's own text syntax."""

import numpy as np
import onnx


def onnx_model(text, opset=18, seed=0, **weights):
    """Each keyword is an initializer: an array, or the shape of a random one."""
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1, "acme": 1]>'
    model = onnx.parser.parse_model(f"{header} net {text}")
    rng = np.random.default_rng(seed)
    for name, value in weights.items():
        if isinstance(value, tuple):
            spread = np.prod(value[1:]) ** -0.5 if len(value) > 1 else 0.3
            value = rng.normal(0, spread, value).astype(np.float32)  # noqa: PLW2901
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def save_onnx(folder, text, name="net.onnx", **options):
    onnx.save(onnx_model(text, **options), folder / name)
    return folder / name


CLASSIFIER = {
    "text": """(float[N, 3, 16, 16] image) => (float[N, 4] scores) {
        a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, w1, b1)
        b = Relu(a)
        c = Conv <group = 8> (b, w2)
        d = HardSwish(c)
        e = Conv(b, w3)
        f = Add(d, e)
        g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
        h = Flatten(g)
        scores = Gemm <transB = 1> (h, w4, b4)
    }""",
    "w1": (8, 3, 3, 3),
    "b1": (8,),
    "w2": (8, 1, 3, 3),
    "w3": (8, 8, 3, 3),
    "w4": (4, 72),
    "b4": (4,),
}

SCALES = np.array([1, 1, 2, 2], np.float32)

# Each has the model, the shapes of the graph's ends, and how many transposes it really needs.
NETWORKS = {
    "flatten into a dense layer": (CLASSIFIER, [(1, 16, 16, 3), (1, 4)], 0),
    "view(x.size(0), -1)": (
        {
            "text": """(float[N, 1, 9, 7] x) => (float[N, 5] y) {
                a = Conv(x, w)  s = Shape(a)  n = Gather(s, zero)  m = Unsqueeze(n, first)
                to = Concat <axis = 0> (m, rest)  b = Reshape(a, to)  c = MatMul(b, v)
                y = LogSoftmax(c) }""",
            "w": (4, 1, 3, 3),
            "v": (140, 5),
            "zero": np.int64(0),
            "first": [0],
            "rest": [-1],
        },
        [(1, 9, 7, 1), (1, 5)],
        0,
    ),
    "squeeze and excite, then ECA": (
        {
            "text": """(float[1, 3, 8, 8] x) => (float[1, 6, 6, 6] y) {
                a = Conv(x, w)  p = GlobalAveragePool(a)  f = Flatten(p)  g = Gemm(f, v)
                s = Sigmoid(g)  r = Reshape(s, gate)  b = Mul(a, r)
                q = ReduceMean <keepdims = 0> (b, plane)  u = Unsqueeze(q, one)
                c = Conv <pads = [1, 1]> (u, k)  t = Transpose <perm = [0, 2, 1]> (c)
                e = Unsqueeze(t, last)  h = HardSigmoid(e)
                full = Shape(b)  wide = Expand(h, full)  y = Mul(wide, b) }""",
            "w": (6, 3, 3, 3),
            "v": (6, 6),
            "k": (1, 1, 3),
            "gate": [1, 6, 1, 1],
            "plane": [2, 3],
            "one": [1],
            "last": [-1],
        },
        [(1, 8, 8, 3), (1, 6, 6, 6)],
        0,
    ),
    "spatial attention": (
        {
            "text": """(float[1, 3, 8, 8] x) => (float[1, 6, 8, 8] y) {
                a = Conv(x, w)  m = ReduceMean(a, one)  n = ReduceMax(a, one)
                c = Concat <axis = 1> (m, n)  g = Conv <auto_pad = "SAME_LOWER"> (c, k)
                s = Sigmoid(g)  b = Mul(s, a)  y = PRelu(b, slope) }""",
            "w": (6, 3, 1, 1),
            "k": (1, 2, 4, 4),
            "one": [1],
            "slope": (6, 1, 1),
        },
        [(1, 8, 8, 3), (1, 8, 8, 6)],
        0,
    ),
    "a shuffle that the next weights absorb": (
        {
            "text": """(float[1, 3, 5, 5] x) => (float[1, 4, 5, 5] y) {
                a = Conv(x, w)  b = Reshape(a, split)  c = Transpose <perm = [0, 2, 1, 3, 4]> (b)
                d = Reshape(c, whole)  e = Relu(d)  y = Conv(e, v) }""",
            "w": (6, 3, 1, 1),
            "v": (4, 6, 1, 1),
            "split": [1, 2, 3, 5, 5],
            "whole": [1, -1, 5, 5],
        },
        [(1, 5, 5, 3), (1, 5, 5, 4)],
        0,
    ),
    "a shuffle and a split": (
        {
            "text": """(float[1, 3, 5, 5] x) => (float[1, 8, 5, 5] y) {
                a = Conv(x, w)  b = Reshape(a, split)  c = Transpose <perm = [0, 2, 1, 3, 4]> (b)
                d = Reshape(c, whole)  p, q = Split <axis = 1, num_outputs = 2> (d)
                r = Conv <group = 2> (q, v)  y = Concat <axis = 1> (p, r) }""",
            "w": (8, 3, 1, 1),
            "v": (4, 2, 1, 1),
            "split": [1, 2, 4, 5, 5],
            "whole": [1, -1, 5, 5],
        },
        [(1, 5, 5, 3), (1, 5, 5, 8)],
        1,
    ),
    "U-Net": (
        {
            "text": """(float[1, 1, 8, 8] x) => (float[1, 2, 16, 16] y) {
                a = Conv <pads = [1, 1, 1, 1]> (x, w)
                b = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (a)
                c = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>
                    (b, v)
                d = Resize <mode = "linear"> (b, , scales)  e = Concat <axis = 1> (a, c, d)
                f = Conv(e, k)  g = Resize(f, , scales)  y = Softmax <axis = 1> (g) }""",
            "w": (4, 1, 3, 3),
            "v": (4, 3, 3, 3),
            "k": (2, 11, 1, 1),
            "scales": SCALES,
        },
        [(1, 8, 8, 1), (1, 16, 16, 2)],
        0,
    ),
    "a detector's heads": (
        {
            "text": """(float[1, 3, 8, 8] x) => (float[1, 80, 2] boxes, float[1, 2, 80] anchors) {
                a = Conv(x, w)  b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
                p = Reshape(a, flat)  q = Reshape(b, flat)  c = Concat <axis = 2> (p, q)
                anchors = Add(c, grid)  boxes = Transpose <perm = [0, 2, 1]> (c) }""",
            "w": (2, 3, 1, 1),
            "flat": [1, 2, -1],
            "grid": (1, 2, 80),
        },
        [(1, 8, 8, 3), (1, 80, 2), (1, 80, 2)],
        0,
    ),
    "a sequence": (
        {
            "text": """(float[N, 6, 20] x) => (float[N, 4, 4] y) {
                a = Conv <dilations = [2], pads = [2, 0]> (x, w)
                y = MaxPool <kernel_shape = [4], strides = [4]> (a) }""",
            "w": (4, 6, 3),
        },
        [(1, 20, 6), (1, 4, 4)],
        0,
    ),
    "from TensorFlow, with a layer norm": (
        {
            "text": """(float[1, 6, 6, 5] x) => (float[1, 4, 4, 4] y) {
                a = Transpose <perm = [0, 3, 1, 2]> (x)  b = Conv(a, w)
                c = Transpose <perm = [0, 2, 3, 1]> (b)  y = LayerNormalization(c, g, g) }""",
            "w": (4, 5, 3, 3),
            "g": (4,),
        },
        [(1, 6, 6, 5), (1, 4, 4, 4)],
        0,
    ),
    "two inputs, and the old softmax": (
        {
            "text": """(float[1, 3, 4, 4] x, float[1, 2] z) => (float[1, 2, 4, 4] y) {
                a = Conv(x, w)  b = Unsqueeze <axes = [2, 3]> (z)  c = Sub(b, a)
                d = Clip <min = -0.5, max = 0.5> (c)  y = Softmax <axis = 2> (d) }""",
            "w": (2, 3, 1, 1),
            "opset": 9,
        },
        [(1, 4, 4, 3), (1, 2), (1, 2, 4, 4)],
        1,
    ),
}
