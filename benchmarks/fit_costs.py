"""Fits the kernel sets' prices to emulated counts. Run it after changing a kernel.

It uses generated networks alone, and other ones than `networks.py` checks the result on.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path

import numpy as np
import tomlkit
from scipy.optimize import nnls

from pvc.backend.codegen import emit_model
from pvc.backend.compiled import Objective, Optimize
from pvc.backend.core import PORTABLE
from pvc.backend.kernels.kernel_set import folder_of, price_file
from pvc.backend.schedule.choose import best_plan
from pvc.backend.schedule.lower import lower
from pvc.backend.schedule.plan import Plan
from pvc.device.code import ModelCode
from pvc.evaluate.profile import profile
from pvc.ir import Graph, ops
from pvc.ir.quantization import quantization_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.backend import MACHINES, ends_of_each_method, side_by_side
from support.graphs import KINDS, random_graph
from support.grower import Grower
from support.networks import FAMILIES, conv, dense, network
from support.sweep import sweep

MODES: tuple[Optimize, ...] = ("balanced", "speed", "ram")
Observation = tuple[Counter[str], float, float]  # work, instructions and stalls


def windows() -> Graph:
    """Shapes that tell apart the kinds of work that usual networks do in fixed proportions."""
    g = Grower(103)
    outputs = []
    for window, width, stride in product([(1, 3), (2, 3), (5, 5), (7, 7), (4, 1)], (5, 19), (1, 2)):
        x = g.input((1, 9, width, 8 * stride))
        op = ops.DepthwiseConv2D(
            stride=(stride, stride), padding=ops.same_padding((9, width), window, (1, 1))
        )
        outputs.append(g.weighted(op, x, (1, *window, x.shape[3])))
    for size, units in product((400, 1440), (3, 40)):
        outputs.append(dense(g, g.input((1, size)), units))
    for window, channels in product((3, 5, 7), (1, 3, 6)):
        outputs.append(conv(g, g.input((1, 9, 4 * window, channels)), 2, window))
    for kind, window, channels in product((ops.MaxPool2D, ops.AveragePool2D), (2, 3, 5), (16, 72)):
        image = g.input((1, 8, 3 + channels // 8, channels))
        outputs.append(g.add(kind(window=(window, 1 + window // 2)), image))
    # Equal scales put sums exactly on halves, which no linear form rounds rightly.
    doubled = quantization_of(2 * x.scale, 0)
    other = g.add(ops.Slice((range(1), range(8, -1, -1), *map(range, x.shape[2:]))), x)
    return g.finish(*outputs, g.add(ops.Add(), x, other, quantization=doubled))


def graphs() -> Iterator[tuple[Graph, bool]]:
    """Each with whether it is to take the C kernels."""
    for family in FAMILIES:
        yield network(family, 32, 4, 16, seed=100), False
        yield network(family, (22, 26), 4, 6, channels=1, seed=101), False
    yield network("separable", 24, 3, 16, seed=102), True
    yield network("plain", 16, 3, 12, seed=102), True
    yield from [(windows(), False)] * len(MODES)
    rare = tuple(kind for kind in KINDS if not issubclass(kind, ops.Convolution | ops.Unary))
    for seed in range(1000, 1022):
        yield random_graph(seed, 24, 28, KINDS if seed % 2 else rare), seed % 11 == 0


def plans(core: str) -> Iterator[tuple[Plan, Graph]]:
    """Those that the search picks, and one with every method, streamed dense layers included."""
    machine = MACHINES[core]
    in_c = machine.core.model_copy(update={"kernel_sets": (PORTABLE,)})
    for (graph, portable), mode in zip(graphs(), cycle(MODES)):
        lowered = lower(graph, in_c if portable else machine.core)
        if plan := best_plan([lowered], machine, Objective(mode), 1 << 16):
            yield plan, graph
    yield side_by_side(sweep(), machine, ends_of_each_method)[:2]


def observations(core: str) -> Iterator[tuple[str, Observation]]:
    """For each step, after its kernel set. The counts include its share of the dispatch."""
    for plan, graph in plans(core):
        model = emit_model(plan, "net", 0)
        total, counts = profile(ModelCode.of(model, graph), model.layers, core)
        calls = len(plan.calls)
        dispatch = (total.instructions - sum(count.instructions for count in counts)) / calls
        waits = (total.stalls - sum(count.stalls for count in counts)) / calls
        for step, count in zip(plan.steps, counts, strict=True):
            if count.calls == step.layer.calls(step.kernel):
                work = Counter(step.kernel.work) + Counter(step.kernel.split_work)
                instructions = count.instructions + dispatch * count.calls
                stalls = count.stalls + waits * count.calls
                yield step.kernel.kernel_set, (work, instructions, stalls)


def fit(core: str) -> None:
    by_set = defaultdict(list)
    for kernel_set, observation in observations(core):
        by_set[kernel_set].append(observation)
    for kernel_set, observed in by_set.items():
        fit_set(kernel_set, core, observed)


def fit_set(kernel_set: str, core: str, observed: list[Observation]) -> None:
    """It starts from the prices that the core has had, and writes a file of the core's own."""
    works, instructions, stalls = zip(*observed, strict=True)
    names = sorted({name for work in works for name in work})
    matrix = np.array([[work[name] for name in names] for work in works], float)
    weights = np.array(instructions) ** -0.8  # near to relative errors; large layers matter more
    earlier = price_file(kernel_set, core, *MACHINES[core].core.priced_as)
    document = tomlkit.parse(earlier.read_text("utf-8"))
    path = folder_of(kernel_set) / "prices" / f"{core}.toml"
    scaled = matrix * weights[:, None]
    prices = [nnls(scaled, y * weights)[0] for y in (instructions, stalls)]
    fitted = dict(zip(names, np.stack(prices, axis=1).round(3).tolist(), strict=True))
    known = document.unwrap()["work"]
    document["work"] = dict(sorted((known | fitted).items()))
    path.write_text(tomlkit.dumps(document), "utf-8")
    errors = np.abs(matrix @ prices[0] / instructions - 1)
    error = np.average(errors, weights=instructions)
    print(f"{kernel_set} on {core}: {len(works)} steps, off by {error:.1%}")
    print("  not met:", ", ".join(sorted(known.keys() - fitted.keys())) or "none")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cores", nargs="*", default=["esp32", "cortex-m7", "cortex-a72", "cortex-a76"]
    )
    for name in parser.parse_args().cores:
        fit(name)
