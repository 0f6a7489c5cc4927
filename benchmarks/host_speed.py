"""Host C beside XNNPACK, each on one thread, measured on this computer.

python benchmarks/host_speed.py MODEL.tflite...
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from ai_edge_litert.interpreter import Interpreter

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from pvc.device.zig import load_library
from pvc.platforms.selftest import pattern_inputs
from pvc.runtime.native import NativeEngine, aligned_bytes

ROUNDS, RUNS = 60, 5


def cpu_seconds(run: Callable[[], object]) -> float:
    """Of this thread, with warm caches."""
    run()
    start = time.thread_time()
    for _ in range(RUNS):
        run()
    return (time.thread_time() - start) / RUNS


def compare(path: Path) -> list[str]:
    """Both copy the inputs in and the outputs out, as a caller in Python must."""
    with tempfile.TemporaryDirectory() as folder:
        built = build(path, target="host", out=Path(folder), task="raw")
        code, content = built.model_code(), (built.folder / "model.int8.tflite").read_bytes()
    blocks, library = list(map(aligned_bytes, code.blocks)), load_library(code.files, code.cflags)
    engine = NativeEngine(library, code.name, blocks, code.inputs, code.outputs)
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    inputs = pattern_inputs(code.inputs)
    sources = [end["index"] for end in interpreter.get_input_details()]
    results = [end["index"] for end in interpreter.get_output_details()]

    def interpret() -> object:
        for index, value in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    # They take turns, so that other load on the computer slows both alike.
    runs = (partial(engine.run, inputs), interpret)
    rounds = [[cpu_seconds(run) for run in runs] for _ in range(ROUNDS)]
    times = (f"{1000 * median(side):.3f}" for side in zip(*rounds, strict=True))
    return [path.stem, *times, f"{median(theirs / ours for ours, theirs in rounds):.2f}x"]


if __name__ == "__main__":
    header = ["Model", "pvc, ms", "XNNPACK, ms", "pvc is faster by"]
    print_table(header, map(compare, map(Path, sys.argv[1:])))
