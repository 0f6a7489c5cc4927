"""Random graphs through every instruction set and schedule, against TFLite Micro."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.backend import MACHINES, wrong_graphs
from support.graphs import random_graph

BATCH = 20

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=4, help="operators in a graph")
    parser.add_argument(
        "--cores", nargs="+", choices=MACHINES, default=["esp32", "cortex-m7", "cortex-a76", "host"]
    )
    options = parser.parse_args()
    trials, failed = dict.fromkeys(options.cores, ("balanced", "speed", "ram")), 0
    for first in range(options.first, options.first + options.count, BATCH):
        graphs = [random_graph(seed, options.steps) for seed in range(first, first + BATCH)]
        with tempfile.TemporaryDirectory() as cache:
            os.environ["PVC_CACHE"] = cache
            faults = [(first + index, *rest) for index, *rest in wrong_graphs(graphs, trials)]
        failed += len(faults)
        print(f"seeds {first} to {first + BATCH - 1}:", faults or "exact", flush=True)
    sys.exit(bool(failed))
