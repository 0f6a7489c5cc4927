"""The nine benchmark models beside the vendors' kernels: the tables in docs/performance.md.

    PVC_PEERS=path/to/peers.tsv python benchmarks/peers.py [--check | --save]

The models' paths in that file are relative to the folder above its own. XNNPACK's counts are
in peers_pi.tsv beside it. --check measures the default build alone, and --save also draws
docs/peers.svg.
"""

import csv
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.counts import Figures, hold_to_baseline, measure, parse_options, print_markdown

CHART = Path(__file__).parents[1] / "docs" / "peers.svg"
PEER_COLUMNS = ("esp32_instructions", "m7_instructions", "tflm_arena")
PI_CORES = {"cortex-a72": "Pi 4", "cortex-a76": "Pi 5"}


@dataclass(frozen=True)
class Contest:
    name: str
    peer: dict[str, int]
    esp32: Figures
    m7: Figures

    @classmethod
    def of(cls, row: dict[str, str], folder: Path, goal: str) -> "Contest":
        model = folder / row["model"]
        peer = {key: int(value) for key, value in row.items() if key != "model"}
        ours = (measure(model, target, goal) for target in ("esp32", "openmv-h7"))
        return cls(model.stem.removesuffix("_int8"), peer, *ours)

    @property
    def ratios(self) -> dict[str, float]:
        esp32, m7, arena = (self.peer[key] for key in PEER_COLUMNS)
        return {
            "ESP32": esp32 / self.esp32.instructions,
            "ESP32, cycles": esp32 / self.esp32.cycles,
            "M7": m7 / self.m7.instructions,
            "ESP32 arena": self.esp32.arena / arena,
            "M7 arena": self.m7.arena / arena,
        }


@dataclass(frozen=True)
class PiContest:
    """One build, on each of the cores that it chooses its kernels for."""

    name: str
    peer: dict[str, int]
    ours: dict[str, Figures]

    @classmethod
    def of(cls, row: dict[str, str], folder: Path) -> "PiContest":
        model = folder / row["model"]
        ours = {core: measure(model, "pi", "balanced", core) for core in PI_CORES}
        return cls(model.stem.removesuffix("_int8"), {core: int(row[core]) for core in ours}, ours)

    @property
    def ratios(self) -> dict[str, float]:
        return {pi: self.peer[core] / self.ours[core].instructions for core, pi in PI_CORES.items()}


def print_pi(contests: list[PiContest]) -> None:
    rows = []
    for c in contests:
        counts = [n for core in PI_CORES for n in (c.ours[core].instructions, c.peer[core])]
        rows.append([f"`{c.name}`", *ratio_cells(c.ratios), *(f"{n / 1e6:.2f} M" for n in counts)])
    mean = [f"**{cell}**" for cell in ratio_cells(means(contests))]
    header = [f"{pi}, {who}" for pi in PI_CORES.values() for who in ("pvc", "XNNPACK")]
    rows.append(["Geometric mean", *mean, *[""] * len(header)])
    print_markdown(["Model", *PI_CORES.values(), *header], rows)


def print_counts(contests: list[Contest]) -> None:
    header = ["Model", "ESP32", "ESP-NN", "M7", "CMSIS-NN"]
    header += ["ESP32 arena", "M7 arena", "TFLM arena", "ESP32 flash", "M7 flash", "TFLM flash"]
    rows = []
    for c in contests:
        esp32, m7, arena = (c.peer[key] for key in PEER_COLUMNS)
        counts = (c.esp32.instructions, esp32, c.m7.instructions, m7)
        sizes = (c.esp32.arena, c.m7.arena, arena, c.esp32.flash, c.m7.flash, c.peer["tflm_flash"])
        rows.append(
            [f"`{c.name}`", *(f"{n / 1e6:.2f} M" for n in counts), *map("{:,}".format, sizes)]
        )
    print_markdown(header, rows)


def ratio_cells(ratios: dict[str, float]) -> list[str]:
    return [f"{value:.2f}" if "arena" in key else f"{value:.1f}x" for key, value in ratios.items()]


def means(contests: list[Contest] | list[PiContest]) -> dict[str, float]:
    return {key: geometric_mean(c.ratios[key] for c in contests) for key in contests[0].ratios}


def print_ratios(contests: list[Contest]) -> None:
    rows = [[f"`{c.name}`", *ratio_cells(c.ratios)] for c in contests]
    rows.append(["Geometric mean", *(f"**{cell}**" for cell in ratio_cells(means(contests)))])
    print_markdown(["Model", *contests[0].ratios], rows)


def print_goals(by_goal: dict[str, list[Contest]]) -> None:
    rows = []
    for goal, contests in by_goal.items():
        rows.append([f"`{goal}`", "all nine", *ratio_cells(means(contests))])
        rows.append([f"`{goal}`", f"`{contests[0].name}`", *ratio_cells(contests[0].ratios)])
    print_markdown(["`--optimize`", "Model", *contests[0].ratios], rows)


def print_times(contests: list[Contest]) -> None:
    rows = []
    for c in contests:
        one, two = c.esp32.ms, c.esp32.two_core_ms or c.esp32.ms
        scratch = c.esp32.second_core_scratch
        rows.append(
            [f"`{c.name}`", f"{one:.0f} ms", f"{two:.0f} ms", f"{one / two:.2f}x", f"{scratch:,}"]
        )
    print_markdown(["Model", "One core", "Two cores", "Gain", "Second core's scratch"], rows)


def draw(contests: list[Contest], on_pi: list[PiContest]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = {
        "ESP32": ("ESP32: times fewer instructions\nthan ESP-NN (emulated)", "{:.1f}x"),
        "M7": ("Cortex-M7: times fewer instructions\nthan CMSIS-NN (emulated)", "{:.1f}x"),
        "Pi 4": ("Pi 4: times fewer instructions\nthan XNNPACK (emulated)", "{:.1f}x"),
        "Pi 5": ("Pi 5: times fewer instructions\nthan XNNPACK (emulated)", "{:.1f}x"),
        "ESP32 arena": ("ESP32 arena, as a share\nof TFLite Micro's", "{:.0%}"),
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pvc", "font.size": 9}):
        figure = Figure((9, 5.6), layout="constrained")
        plots = list(figure.subplots(2, 3, sharey=True).flat)
        for plot in plots[len(panels) :]:
            plot.remove()
        for plot, (key, (title, form)) in zip(plots, panels.items(), strict=False):
            ratios = {c.name: c.ratios[key] for c in (*contests, *on_pi) if key in c.ratios}
            bars = plot.barh(list(ratios), list(ratios.values()))
            plot.bar_label(bars, fmt=form, padding=3)
            plot.axvline(1, color="black", linestyle="--", linewidth=1)
            plot.set_xticks([1], ["the peer"])
            plot.set_title(title, fontsize=10)
            plot.margins(x=0.15)
            plot.spines[["top", "right"]].set_visible(False)
        plots[0].invert_yaxis()
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def main() -> int:
    options, table = parse_options(__doc__), Path(os.environ["PVC_PEERS"])
    rows, pi_rows = rows_of(table), rows_of(table.with_name("peers_pi.tsv"))

    def contests(goal: str) -> list[Contest]:
        return [Contest.of(row, table.parents[1], goal) for row in rows]

    default = contests("balanced")
    print_ratios(default)
    on_pi = [PiContest.of(row, table.parents[1]) for row in pi_rows]
    print_pi(on_pi)
    if options.save:
        draw(default, on_pi)
    if not options.check:
        print_counts(default)
        print_times(default)
        print_goals({goal: contests(goal) for goal in ("speed", "ram")})
    counts = {f"{c.name} {chip}": getattr(c, chip) for c in default for chip in ("esp32", "m7")}
    counts |= {f"{c.name} {core}": ours for c in on_pi for core, ours in c.ours.items()}
    return hold_to_baseline("peers", counts, options)


if __name__ == "__main__":
    sys.exit(main())
