"""Runs the very files that go on an OpenMV camera and a Pi, against TFLite Micro.

    python benchmarks/shipped_files.py MODEL.tflite...

The .mpy is imported by Debian's MicroPython under qemu-arm, and the Pi's package by Debian's Python
as a Cortex-A72, as a Cortex-A76 and in 32 bits. It needs the `dev` extra, apt-get and qemu-user.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from support import foreign
from support.grower import random_bytes
from support.openmv import Camera
from support.oracle import run_oracle

SAMPLES = 2
PIS = {
    "Cortex-A72": (foreign.PYTHON_64, "cortex-a72"),
    "Cortex-A76": (foreign.PYTHON_64, "cortex-a76"),
    "32-bit": (foreign.PYTHON_32, "max"),
}
ON_PI = """
import importlib, json, sys, numpy as np
for name in sys.argv[1:]:
    sys.path.insert(0, name)
    model = importlib.import_module(name + "_vision").Model()
    samples = zip(*np.load(name + ".npz").values())
    print(json.dumps([[list(o.tobytes()) for o in model.run(*one).outputs] for one in samples]))
"""


def on_camera(built, batches, drive):
    camera = Camera(built, drive)
    script = f"from {built.report.name}_vision import Model\nmodel = Model()\n"
    for number in range(SAMPLES):
        for index, batch in enumerate(batches):
            (drive / f"{number}-{index}").write_bytes(batch[number].tobytes())
        files = ", ".join(f"open('{number}-{i}', 'rb').read()" for i in range(len(batches)))
        script += f"print([list(output) for output in model.run({files}).outputs])\n"
    return camera.run(script, heap="32m").lines


def main(paths):
    rows, expected = [], {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number, path in enumerate(paths):
            name = f"net{number}"
            keys = {"name": name, "input": "array"}
            build(path, target="pi", out=folder / name, **keys)
            built = build(path, target="openmv-h7", out=folder / f"{name}-h7", ram="2MB", **keys)
            graph, random = built.int8_graph(), np.random.default_rng(0)
            batches = [random_bytes(random, tensor, SAMPLES) for tensor in graph.inputs]
            np.savez(folder / f"{name}.npz", *batches)
            expected[name] = [
                [list(output.tobytes()) for output in run_oracle(graph, sample)]
                for sample in zip(*batches, strict=True)
            ]
            exact = on_camera(built, batches, folder / f"{name}-drive") == expected[name]
            rows.append([path.name, exact])
        for program, cpu in PIS.values():
            command = [*program.command(cpu), "-c", ON_PI, *expected]
            lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
            for row, line, right in zip(rows, lines, expected.values(), strict=True):
                row.append(json.loads(line) == right)
    words = {True: "exact", False: "WRONG"}
    print_table(["model", ".mpy", *PIS], ([name, *map(words.get, row)] for name, *row in rows))
    return all(all(row) for _, *row in rows)


if __name__ == "__main__":
    sys.exit(not main(list(map(Path, sys.argv[1:]))))
