"""Feeds the tflite reader damaged files, under caps on memory and time.

    python benchmarks/tflite_fuzz.py [--count N] [--seed N] [MODEL...]

Each file must load and run, or be refused. Anything else is listed, and the exit status is 1.
"""

import argparse
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pvc.formats.tflite import write_tflite
from support.floats import in_float
from support.graphs import random_graph
from support.tflite_files import damaged_bytes, damaged_records, survives

MEMORY_BYTES = 3 << 30
SECONDS = 10


class TooSlow(BaseException):
    pass


def stop(*_):
    raise TooSlow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="more files to start from")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    graphs = [random_graph(seed, steps=4, size=6) for seed in range(100)]
    files = [write_tflite(graph) for graph in (*graphs, *map(in_float, graphs[:50]))]
    files += [path.read_bytes() for path in arguments.models]
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGVTALRM, stop)
    warnings.simplefilter("error")
    outcomes, faults, slowest = Counter(), {}, 0.0
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        rng = np.random.default_rng(seed)
        data = (damaged_records if seed % 2 else damaged_bytes)(
            files[rng.integers(len(files))], rng
        )
        start = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
        try:
            outcomes["loaded" if survives(data) else "refused"] += 1
        except (Exception, TooSlow) as error:
            outcomes["faults"] += 1
            if arguments.count == 1:
                raise
            place = [f for f in traceback.extract_tb(error.__traceback__) if "pvc" in f.filename][
                -1
            ]
            faults[f"{Path(place.filename).name}:{place.lineno}"] = f"seed {seed}: {error!r:.150}"
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        slowest = max(slowest, time.process_time() - start)
    for place, fault in faults.items():
        print(place, fault)
    print(dict(outcomes), f"slowest {slowest:.2f} CPU s")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
