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
