"""Instructions to turn one camera frame into a model's input, counted under QEMU."""

import ctypes
import time

import numpy as np

from pvc.cli.output import print_table
from pvc.device.code import ModelCode
from pvc.evaluate.execute import execute
from pvc.ir.graph import Tensor
from pvc.vision import Encoding, Preprocessing, Preprocessor, native
from pvc.vision.sources import IMAGE, runtime_files

INT8 = Encoding("int8", 1.0, -128)
LINE = {"resize": "stretch", "binarize": "auto"}
# The frame's width, height and format, and the model's input.
CASES = [
    (96, 96, "grey", Preprocessing(96, 96, 1)),
    (96, 96, "grey", Preprocessing(64, 64, 1)),
    (96, 96, "grey", Preprocessing(48, 48, 1)),
    (96, 96, "rgb565-high", Preprocessing(96, 96, 3)),
    (96, 96, "rgb565-high", Preprocessing(32, 32, 3)),
    (160, 120, "grey", Preprocessing(48, 64, 1, **LINE)),
    (160, 120, "rgb565-low", Preprocessing(64, 64, 1, **LINE)),
    (240, 240, "rgb565-high", Preprocessing(128, 128, 3)),
    (320, 240, "grey", Preprocessing(224, 224, 3, **LINE)),
]
PROGRAM = """
#include "pvc_image.h"
static const union {{ uint8_t bytes[{size}]; pvc_preprocessing spec; }} made = {{{{{spec}}}}};
void *net_input(void *const blocks[], int index) {{ return blocks[0]; }}
const void *net_output(void *const blocks[], int index) {{ return blocks[1]; }}
void net_run(void *const blocks[]) {{
    pvc_frame frame = {{blocks[0], {width}, {height}, {stride}, {format}, {{0, 0, 0}}}};
    pvc_view view;
    pvc_preprocess(&made.spec, &frame, blocks[1], &view);
}}
"""


def frame_of(width, height, pixel_format):
    """A noisy floor with a dark line across it."""
    y, x = np.mgrid[:height, :width]
    grey = np.where(abs(x - width / 3 - y / 4) < width / 16, 40, 150 + 60 * y // height)
    grey = grey + np.random.default_rng(0).integers(-8, 8, grey.shape)
    if pixel_format == "grey":
        return grey.astype(np.uint8)[..., None]
    words = grey >> 3 << 11 | grey >> 2 << 5 | grey >> 3
    return words.astype(">u2" if pixel_format == "rgb565-high" else "<u2")[..., None].view(np.uint8)


def emulated(frame, pixel_format, spec, core):
    struct = spec.as_struct(INT8)
    source = PROGRAM.format(
        size=ctypes.sizeof(struct),
        spec=",".join(map(str, bytes(struct))),
        width=frame.shape[1],
        height=frame.shape[0],
        stride=frame.strides[0],
        format=list(native.FORMATS).index(pixel_format),
    )
    ends = Tensor("frame", frame.shape, frame.dtype), Tensor("x", spec.shape, np.dtype(np.int8))
    files = {**runtime_files(*IMAGE), "net.c": source}
    code = ModelCode("net", files, (), tuple(end.nbytes for end in ends), ends[:1], ends[1:])
    result = execute(code, core, [[frame]], metered=True)
    assert np.array_equal(result.outputs[0][0], Preprocessor(spec, INT8)(frame, pixel_format))
    return result


def host_microseconds(frame, pixel_format, spec):
    preprocess, start = Preprocessor(spec, INT8), time.process_time()
    for _ in range(200):
        preprocess(frame, pixel_format)
    return round((time.process_time() - start) / 200 * 1e6)


def main():
    rows = []
    for width, height, pixel_format, spec in CASES:
        case = frame_of(width, height, pixel_format), pixel_format, spec
        esp32, m7 = emulated(*case, "esp32"), emulated(*case, "cortex-m7")
        shape = f"{spec.width}x{spec.height}x{spec.channels}"
        rows.append(
            [
                f"{width}x{height} {pixel_format}",
                shape + (" binarised" if spec.binarize != "off" else ""),
                *(f"{result.reading.total.instructions:,}" for result in (esp32, m7)),
                max(esp32.stack, m7.stack),
                host_microseconds(*case),
            ]
        )
    print_table(["Frame", "Input", "ESP32", "Cortex-M7", "Stack", "Here, us"], rows, left=2)


if __name__ == "__main__":
    main()
