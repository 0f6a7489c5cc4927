"""Random graphs through every instruction set and schedule, against TFLite Micro."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from numpy.random import default_rng

from pvc.ir import Graph

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.backend import MACHINES, wrong_graphs
from support.graphs import random_graph
from support.networks import FAMILIES, network

BATCH = 20
CORES = ("esp32", "esp32s3", "cortex-m7", "cortex-a76", "host")


def graph_of(seed: int, steps: int) -> Graph:
    """One in each batch is a whole network, for the gates and skips that chance rarely builds."""
    if seed % BATCH:
        return random_graph(seed, steps)
    height, width, depth, filters, channels = (
        default_rng(seed).integers((9, 9, 1, 4, 1), (30, 30, 3, 11, 5)).tolist()
    )
    family = FAMILIES[seed // BATCH % len(FAMILIES)]
    return network(family, (height, width), depth, filters, channels, seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=4, help="operators in a graph")
    parser.add_argument("--cores", nargs="+", choices=MACHINES, default=CORES)
    options = parser.parse_args()
    trials, failed = dict.fromkeys(options.cores, ("balanced", "speed", "ram")), 0
    for first in range(options.first, options.first + options.count, BATCH):
        graphs = [graph_of(seed, options.steps) for seed in range(first, first + BATCH)]
        with tempfile.TemporaryDirectory() as cache:
            os.environ["PVC_CACHE"] = cache
            faults = [(first + index, *rest) for index, *rest in wrong_graphs(graphs, trials)]
        failed += len(faults)
        print(f"seeds {first} to {first + BATCH - 1}:", faults or "exact", flush=True)
    sys.exit(bool(failed))
