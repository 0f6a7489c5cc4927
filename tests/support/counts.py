"""Emulated counts of whole builds, and the baselines in ci/baselines/ that hold them."""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pvc.build.pipeline import build
from pvc.evaluate.execute import execute
from pvc.project.boards import built_in_boards
from support.graphs import random_inputs
from support.oracle import run_oracle

BASELINES = Path(__file__).parents[2] / "ci" / "baselines"
S3_BOARD = "xiao-s3"  # which `measure` takes in place of a target
HELD = ("instructions", "cycles", "arena", "flash")
TOLERANCE = 1.01  # for another release of a compiler


@dataclass(frozen=True)
class Figures:
    instructions: int
    cycles: int  # modelled, with QIO flash at 80 MHz
    arena: int
    flash: int
    modelled_instructions: int
    ms: float  # modelled, with the board's own flash
    two_core_ms: float | None
    second_core_scratch: int


def measure(model: Path, target: str, goal: str, core: str | None = None) -> Figures:
    """Builds a model as `pvc build` does, and checks its bytes while it counts, on any `core`."""
    where = {"board": target} if target in built_in_boards() else {"target": target}
    with tempfile.TemporaryDirectory() as folder:
        built = build(model, optimize=goal, name="net", out=Path(folder), **where)
        code, report = built.model_code(), built.report
        graph, core = built.int8_graph(), core or built.board.core
    inputs = random_inputs(graph)
    execution = execute(code, core, [inputs], metered=True)
    for ours, theirs in zip(execution.outputs[0], run_oracle(graph, inputs), strict=True):
        assert ours.tobytes() == theirs.tobytes(), f"{model} is wrong on {core}"
    counts, latency = execution.reading.total, report.latency
    return Figures(
        counts.instructions,
        counts.cycles(),
        sum(report.ram.blocks),
        report.flash.total,
        latency.instructions,
        latency.ms,
        latency.two_core_ms,
        report.ram.second_core_scratch,
    )


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--check", action="store_true", help="fail if a figure has grown")
    parser.add_argument("--save", action="store_true", help="write a new baseline")
    return parser.parse_args()


def hold_to_baseline(name: str, counts: dict[str, Figures], options: argparse.Namespace) -> int:
    """Returns an exit code."""
    path = BASELINES / f"counts-{name}.json"
    found = {build: {key: getattr(v, key) for key in HELD} for build, v in counts.items()}
    if options.save:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(found, indent=2) + "\n", "utf-8")
    if not options.check:
        return 0
    grown = [
        f"{build}: {figure} grew from {limit:,} to {found[build][figure]:,}"
        for build, limits in json.loads(path.read_text("utf-8")).items()
        for figure, limit in limits.items()
        if found[build][figure] > limit * TOLERANCE
    ]
    print("\n".join(grown) or "No figure has grown.")
    return int(bool(grown))


def print_markdown(header, rows) -> None:
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("| " + " | ".join(row) + " |")
    print()
