"""Generated networks of awkward shapes, emulated, with the cost model's error on each.

python benchmarks/networks.py [--check | --save]
"""

import sys
import tempfile
from pathlib import Path

from pvc.formats.tflite import write_tflite

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.counts import S3_BOARD, hold_to_baseline, measure, parse_options, print_markdown
from support.networks import FAMILIES, network

TARGETS = {"esp32": "ESP32", S3_BOARD: "S3", "openmv-h7": "M7"}


def main() -> int:
    options, counts, rows = parse_options(__doc__), {}, []
    for family in FAMILIES:
        graph = network(family, (48, 48) if family == "unet" else (67, 53), 4, 14, seed=1)
        macs = sum(node.op.macs(node) for node in graph.nodes)
        row = [family, f"{macs / 1e6:.1f} M"]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "net.tflite")).write_bytes(write_tflite(graph))
            for target in TARGETS:
                figures = counts[f"{family} {target}"] = measure(path, target, "balanced")
                error = figures.modelled_instructions / figures.instructions - 1
                row += [f"{figures.instructions / macs:.2f}", f"{error:+.1%}"]
        rows.append(row)
    columns = [cell for chip in TARGETS.values() for cell in (f"{chip}, per MAC", "Model's error")]
    print_markdown(["Network", "MACs", *columns], rows)
    return hold_to_baseline("networks", counts, options)


if __name__ == "__main__":
    sys.exit(main())
