"""`pvc profile`."""

from pathlib import Path
from typing import Any

import click

from pvc.cli.output import json_option, print_json, print_table


@click.command("profile")
@click.argument("folder", metavar="BUILD", type=Path)
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Count each layer's instructions in an emulator."""
    from pvc.device.toolchain import toolchain_for
    from pvc.errors import Refusal
    from pvc.evaluate.profile import profile
    from pvc.project.folder import open_build

    build = open_build(folder)
    core, layers = build.board.core, build.report.layers
    if build.report.runtime != "c" or not (toolchain := toolchain_for(core)):
        raise Refusal(f"{folder}: only C that was built for another processor is emulated")
    total, counts = profile(build.model_code(), layers, core)
    has_cycles, miss_cycles = toolchain.emulation.models_cycles, build.board.miss_cycles
    records = [
        {
            "name": layer.name,
            "operators": layer.operators,
            "shape": layer.shape,
            "kernel": layer.kernel,
            "group": layer.group,
            "macs": layer.macs,
            "instructions": count.instructions,
            "modelled_instructions": layer.instructions,
            "cycles": count.cycles(miss_cycles) if has_cycles else None,
        }
        for layer, count in zip(layers, counts, strict=True)
    ]
    cycles = total.cycles(miss_cycles) if has_cycles else None
    if as_json:
        whole = {"method": "emulated", "core": core, "instructions": total.instructions}
        print_json(whole | {"cycles": cycles, "layers": records})
        return
    header = [
        "Layer",
        "Output",
        "Kernel",
        "Group",
        "Instructions",
        "Share",
        "Per MAC",
        "Per output",
    ]
    rows = (_row(record, total.instructions) for record in records)
    print_table([*header, *["Cycles"] * has_cycles], rows, left=3)
    modelled = f", {cycles:,} cycles (modelled)" if has_cycles else ""
    click.echo(f"{total.instructions:,} instructions on one core (emulated){modelled}.")


def _row(record: dict[str, Any], total: int) -> list[str]:
    from math import prod

    count = record["instructions"]
    return [
        record["operators"],
        "x".join(map(str, record["shape"])),
        record["kernel"],
        str(record["group"]),
        f"{count:,}",
        f"{count / total:.1%}",
        f"{count / record['macs']:.2f}" if record["macs"] else "",
        f"{count / prod(record['shape']):.1f}",
        *([] if record["cycles"] is None else [f"{record['cycles']:,}"]),
    ]
