"""Instructions for each MAC of the nine benchmark models, on the library's cores with no DSP unit.

PVC_PEERS=path/to/peers.tsv python benchmarks/cores.py [CORE...]
"""

import csv
import os
import sys
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.counts import measure


def main(cores: list[str]) -> None:
    table = Path(os.environ["PVC_PEERS"])
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for core in cores:
        per_mac = []
        for row in rows:
            found = measure(table.parents[1] / row["model"], core, "balanced")
            per_mac.append(found.instructions / int(row["macs"]))
            error = found.modelled_instructions / found.instructions - 1
            print(f"{core} {row['model']}: {per_mac[-1]:.2f}, modelled {error:+.1%}", flush=True)
        print(f"{core} mean: {mean(per_mac):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["rv32imc", "cortex-m0plus"])
