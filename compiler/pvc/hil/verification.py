"""The test that `pvc hil` puts a board through."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from pvc.common.progress import progress
from pvc.errors import CheckFailed
from pvc.evaluate.inputs import run_sources
from pvc.evaluate.own_code import made_up_input
from pvc.hil.protocol import NOT_KNOWN
from pvc.hil.result import RigResult, Timing
from pvc.hil.rig import Rig, Run
from pvc.ir.graph import Array, Graph
from pvc.runtime.model import Model

VECTORS = 10
_SOAK_PATTERNS = 8


class _HandsInputsBack:
    """An engine that runs nothing. Sources are read on many threads, and a board takes one."""

    def __init__(self, graph: Graph) -> None:
        self._outputs = [np.zeros(tensor.shape, tensor.dtype) for tensor in graph.outputs]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*self._outputs, *inputs]


def _vectors(
    rig: Rig, count: int | None, data: Sequence[str]
) -> Iterator[tuple[str, Sequence[Array]]]:
    """Each one's name and inputs."""
    graph = rig.graph
    if not data:
        for number in range(count or VECTORS):
            yield f"vector {number + 1}", [made_up_input(tensor, number) for tensor in graph.inputs]
        return
    model = Model(_HandsInputsBack(graph), rig.build.report)
    with closing(run_sources(model, data)) as results:
        for result in islice(results, count):
            yield result.place, result.prediction.outputs[len(graph.outputs) :]


def _timing(runs: Sequence[Run]) -> Timing:
    times = np.array([run.microseconds for run in runs]) / 1000
    p95 = np.percentile(times, 95, method="higher")
    return Timing(runs=len(runs), median_ms=np.median(times), p95_ms=p95, worst_ms=times.max())


def _least(runs: Sequence[Run], figure: Callable[[Run], int]) -> int | None:
    return min((value for value in map(figure, runs) if value != NOT_KNOWN), default=None)


def verify(
    rig: Rig, vectors: int | None = None, soak: int = 0, data: Sequence[str] = ()
) -> RigResult:
    """Greet, compare vectors, and soak. It stops at the first fault, which the result then names.

    `data` is what `pvc run` takes, in place of made-up vectors. A reset during the soak is a fault.
    """
    earlier_runs, earlier_resets, repeats = len(rig.runs), len(rig.resets), rig.link.repeats
    compared, soaked, place, failures = 0, 0, "", []
    try:
        rig.greet()
        for name, inputs in progress(_vectors(rig, vectors, data), "Vectors", vectors):
            place = f"{name}: "
            rig.run(inputs)
            compared += 1
        for frame in progress(range(soak), "Soak"):
            place = f"soak frame {frame + 1}: "
            rig.run_pattern(frame % _SOAK_PATTERNS)
            soaked += 1
    except CheckFailed as failure:
        failures.append(f"{place}{failure}")
    report = rig.build.report
    measured = rig.runs[earlier_runs:] if rig.is_board else []
    return RigResult(
        passed=compared > 0 and not failures,
        name=report.name,
        target=report.target,
        board=report.board,
        build_id=report.build_id,
        emulated=not rig.is_board,
        vectors=compared,
        soak_frames=soaked,
        failures=tuple(failures),
        resets=tuple(rig.resets[earlier_resets:]),
        repeats=rig.link.repeats - repeats,
        latency=_timing(measured) if measured else None,
        modelled_ms=report.latency.ms if report.latency else None,
        modelled_two_core_ms=report.latency.two_core_ms if report.latency else None,
        free_ram=_least(measured, lambda run: run.free_ram),
        free_stack=_least(measured, lambda run: run.free_stack),
    )
