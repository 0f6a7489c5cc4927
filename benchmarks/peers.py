"""The nine benchmark models beside the vendors' kernels: the tables in docs/performance.md.

    PVC_PEERS=path/to/peers.tsv python benchmarks/peers.py [--check | --save]

The models' paths in that file are relative to the folder above its own.
"""

import csv
import os
import sys
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.counts import Figures, hold_to_baseline, measure, parse_options, print_markdown

CHIPS = {"esp32": "esp32_instructions", "openmv-h7": "m7_instructions"}
GOALS = ("balanced", "speed", "ram")


def ratios(figures: Figures, peer: dict[str, str], target: str) -> list[float]:
    instructions = int(peer[CHIPS[target]])
    return [
        instructions / figures.instructions,
        instructions / figures.cycles,
        figures.arena / int(peer["tflm_arena"]),
        figures.flash / int(peer["tflm_flash"]),
    ]


def print_goal(found: dict[str, dict[str, Figures]], peers: dict[str, dict[str, str]]) -> None:
    header = ["Model", "ESP32", "ESP-NN", "Gain", "Gain in cycles", "M7", "CMSIS-NN", "Gain"]
    header += ["Arena", "TFLM's", "Share", "Flash", "TFLM's"]
    rows, shares = [], []
    for name, peer in peers.items():
        esp32, m7 = (ratios(found[name][target], peer, target) for target in CHIPS)
        shares.append([esp32[0], esp32[1], m7[0], max(esp32[2], m7[2])])
        ours = list(found[name].values())
        rows.append(
            [
                f"`{name}`",
                *(
                    f"{count / 1e6:.2f} M"
                    for count in (ours[0].instructions, int(peer["esp32_instructions"]))
                ),
                *(f"{gain:.1f}x" for gain in esp32[:2]),
                *(
                    f"{count / 1e6:.2f} M"
                    for count in (ours[1].instructions, int(peer["m7_instructions"]))
                ),
                f"{m7[0]:.1f}x",
                f"{max(figures.arena for figures in ours):,}",
                f"{int(peer['tflm_arena']):,}",
                f"{shares[-1][3]:.2f}",
                f"{max(figures.flash for figures in ours):,}",
                f"{int(peer['tflm_flash']):,}",
            ]
        )
    a, b, c, d = map(geometric_mean, zip(*shares, strict=True))
    means = [
        "",
        "",
        f"**{a:.1f}x**",
        f"**{b:.1f}x**",
        "",
        "",
        f"**{c:.1f}x**",
        "",
        "",
        f"**{d:.2f}**",
    ]
    print_markdown(header, [*rows, ["Geometric mean", *means, "", ""]])


def main() -> int:
    options, table = parse_options(__doc__), Path(os.environ["PVC_PEERS"])
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    peers = {Path(row["model"]).stem.removesuffix("_int8"): row for row in rows}
    counts = {}
    for goal in GOALS[:1] if options.check or options.save else GOALS:
        found = {
            name: {t: measure(table.parents[1] / peer["model"], t, goal) for t in CHIPS}
            for name, peer in peers.items()
        }
        print(f"\n--optimize {goal}\n")
        print_goal(found, peers)
        counts |= {f"{name} {t}": found[name][t] for name in peers for t in CHIPS}
    return hold_to_baseline("peers", counts, options)


if __name__ == "__main__":
    sys.exit(main())
