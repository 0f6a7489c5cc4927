"""The nine benchmark models beside the vendors' kernels: the tables in docs/performance.md.

    PVC_PEERS=path/to/peers.tsv python benchmarks/peers.py [--check | --save]

The models' paths in that file are relative to the folder above its own. The S3's peer is in
peers_s3.tsv beside it, and the Pi's in peers_pi.tsv. --check measures the default build alone, and
--save also draws docs/peers.svg.
"""

import csv
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.counts import (
    S3_BOARD,
    Figures,
    hold_to_baseline,
    measure,
    parse_options,
    print_markdown,
)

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
class S3Contest:
    name: str
    peer: dict[str, int]
    ours: Figures

    @classmethod
    def of(cls, row: dict[str, str], folder: Path) -> "S3Contest":
        model = folder / row["model"]
        peer = {key: int(value) for key, value in row.items() if key != "model"}
        return cls(model.stem.removesuffix("_int8"), peer, measure(model, S3_BOARD, "balanced"))

    @property
    def ratios(self) -> dict[str, float]:
        return {
            "S3": self.peer["instructions"] / self.ours.instructions,
            "S3, cycles": self.peer["modelled_cycles"] / self.ours.cycles,
            "S3 arena": self.ours.arena / self.peer["tflm_arena"],
        }


def print_s3(contests: list[S3Contest]) -> None:
    header, rows = ["pvc", "ESP-NN", "Arena", "One core", "Two cores"], []
    for c in contests:
        counts = [f"{n / 1e6:.2f} M" for n in (c.ours.instructions, c.peer["instructions"])]
        times = [f"{ms:.1f} ms" for ms in (c.ours.ms, c.ours.two_core_ms)]
        rows.append([f"`{c.name}`", *ratio_cells(c.ratios), *counts, f"{c.ours.arena:,}", *times])
    mean = [f"**{cell}**" for cell in ratio_cells(means(contests))]
    rows.append(["Geometric mean", *mean, *[""] * len(header)])
    print_markdown(["Model", *contests[0].ratios, *header], rows)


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


def means(contests: Sequence[Contest | S3Contest | PiContest]) -> dict[str, float]:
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


def draw(contests: Sequence[Contest | S3Contest | PiContest]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = {
        "ESP32": ("ESP32: times fewer instructions\nthan ESP-NN 1.2.3 (emulated)", "{:.1f}x"),
        "S3": ("ESP32-S3: times fewer instructions\nthan ESP-NN 1.2.3 (emulated)", "{:.1f}x"),
        "M7": ("Cortex-M7: times fewer instructions\nthan CMSIS-NN 99f736a (emulated)", "{:.1f}x"),
        "Pi 4": ("Pi 4: times fewer instructions\nthan LiteRT 2.5.1 (emulated)", "{:.1f}x"),
        "Pi 5": ("Pi 5: times fewer instructions\nthan LiteRT 2.5.1 (emulated)", "{:.1f}x"),
        "ESP32 arena": ("ESP32 arena, as a share\nof TFLite Micro 90b983c's", "{:.0%}"),
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pvc", "font.size": 9}):
        figure = Figure((9, 5.6), layout="constrained")
        plots = list(figure.subplots(2, 3, sharey=True).flat)
        for plot, (key, (title, form)) in zip(plots, panels.items(), strict=True):
            ratios = {c.name: c.ratios[key] for c in contests if key in c.ratios}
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
    s3_rows = zip(rows, rows_of(table.with_name("peers_s3.tsv")), strict=True)
    on_s3 = [S3Contest.of(row | own, table.parents[1]) for row, own in s3_rows]
    print_s3(on_s3)
    on_pi = [PiContest.of(row, table.parents[1]) for row in pi_rows]
    print_pi(on_pi)
    if options.save:
        draw([*default, *on_s3, *on_pi])
    if not options.check:
        print_counts(default)
        print_times(default)
        print_goals({goal: contests(goal) for goal in ("speed", "ram")})
    counts = {f"{c.name} {chip}": getattr(c, chip) for c in default for chip in ("esp32", "m7")}
    counts |= {f"{c.name} s3": c.ours for c in on_s3}
    counts |= {f"{c.name} {core}": ours for c in on_pi for core, ours in c.ours.items()}
    return hold_to_baseline("peers", counts, options)


if __name__ == "__main__":
    sys.exit(main())
