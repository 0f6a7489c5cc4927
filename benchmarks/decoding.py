"""Instructions to decode and track one frame's boxes, counted under QEMU.

    python benchmarks/decoding.py BUILD PHOTOS

BUILD is a detector's, for a microcontroller. The crowded frame is random outputs, of which about
half pass the threshold. Each count is the second of two equal frames, so the tracker has work too.
"""

import sys
from pathlib import Path

import numpy as np

import pvc
from pvc.data.images import list_images
from pvc.device.code import ModelCode
from pvc.device.emulator import Emulator
from pvc.device.toolchain import toolchain_for
from pvc.ir.graph import Tensor
from pvc.project.folder import open_build
from pvc.vision.sources import loop_files

PROGRAM = """
#include "pvc_detect.h"
static const int32_t decoding[] = {{{decoding}}};
static int32_t answer[{answer}];
static uint16_t history[{history}];
void *net_input(void *const blocks[], int index) {{ return blocks[index]; }}
const void *net_output(void *const blocks[], int index) {{ return blocks[0]; }}
void net_run(void *const blocks[]) {{
    static pvc_app app = {{.decoding = decoding, .window = {window}}};
    static pvc_step step = {{.answer = answer}};
    pvc_detect_task(&app.task);
    app.task.decode(&app, (const void *const *)blocks, &step);
    app.task.smooth(&app, history, answer);
}}
"""


def main(folder, photos):
    report = (build := open_build(Path(folder))).report
    source = PROGRAM.format(
        decoding=",".join(map(str, report.task.decoding(report.outputs))),
        answer=report.task.answer_words,
        history=report.task.history_words(report.window),
        window=report.window,
    )
    ends = tuple(Tensor(end.name, end.shape, np.dtype(end.dtype)) for end in report.outputs)
    files, blocks = {**loop_files("detect"), "net.c": source}, tuple(end.nbytes for end in ends)
    model, random = pvc.load(folder), np.random.default_rng(0)
    frames = [model.predict(path).outputs for path in list_images(Path(photos))]
    crowd = [random.integers(0, 256, end.shape, np.uint8).view(end.dtype) for end in ends]
    code = ModelCode("net", files, (), blocks, ends, ends[:1])
    with Emulator(code, toolchain_for(build.board.core), metered=True) as emulator:
        counts = []
        for outputs in (*frames, crowd):
            emulator.run(outputs)
            emulator.run(outputs)
            counts.append(emulator.reading.total.instructions)
    whole = report.latency.instructions
    print(f"The model takes {whole:,} instructions on the {build.board.core} (modelled).")
    for name, count in (("The busiest photograph", max(counts[:-1])), ("A crowd", counts[-1])):
        print(f"{name} takes {count:,} more, {count / (whole + count):.1%} of both (emulated).")


if __name__ == "__main__":
    main(*sys.argv[1:])
