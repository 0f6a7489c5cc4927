"""Host C beside XNNPACK, each on one thread, measured on this computer.

python benchmarks/host_speed.py MODEL.tflite...
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from pvc.device.zig import load_library
from pvc.platforms.selftest import pattern_inputs
from pvc.runtime.native import NativeEngine, aligned_bytes

ROUNDS = 200


def compare(path: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        code = build(path, target="host", out=Path(folder), pixel_range="0:1").model_code()
    blocks, library = list(map(aligned_bytes, code.blocks)), load_library(code.files, code.cflags)
    engine = NativeEngine(library, code.name, blocks, code.inputs, code.outputs)
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()

    # They take turns, and each keeps its best, so that other load on the computer cancels out.
    runs, best = [partial(engine.run, pattern_inputs(code.inputs)), interpreter.invoke], [1e9, 1e9]
    for _ in range(ROUNDS):
        for index, run in enumerate(runs):
            start = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - start)
    return [path.stem, *(f"{1000 * seconds:.3f}" for seconds in best), f"{best[0] / best[1]:.2f}"]


if __name__ == "__main__":
    print_table(["Model", "pvc, ms", "XNNPACK, ms", "Ratio"], map(compare, map(Path, sys.argv[1:])))
