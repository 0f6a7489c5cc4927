"""`pvc inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pvc.cli.options import INPUT_SIZE, keys
from pvc.cli.output import json_option, print_json, print_rows, print_table
from pvc.common.units import format_count, format_shape, short_name

if TYPE_CHECKING:
    from pvc.runtime.app import TensorSpec


def _end(end: "TensorSpec") -> str:
    text = f"{end.name!r}: {format_shape(end.shape)} {end.dtype}"
    if end.encoding.is_float:
        return text
    return f"{text}, scale {end.scale:.6g}, zero point {end.zero_point}"


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@keys(INPUT_SIZE)
@json_option
def command(model: Path, input_size: str | None, as_json: bool) -> None:
    """Show a model's layers, and what building it needs."""
    from pvc.build.survey import survey

    found = survey(model, input_size)
    if as_json:
        print_json(asdict(found))
        return
    rows = (
        (n, repr(short_name(x.name))[1:-1], x.operator, format_shape(x.shape), x.macs, x.parameters)
        for n, x in enumerate(found.layers)
    )
    print_table(("", "layer", "operator", "output", "MACs", "parameters"), rows, left=4)
    click.echo()
    size = f"{format_count(found.macs)} MACs, {format_count(found.parameters)} parameters"
    print_rows(
        [
            ("Model", f"{found.format}, {found.kind}; {size}"),
            ("Layers", ", ".join(f"{count} {kind}" for kind, count in found.operators.items())),
            *(("Input", _end(end)) for end in found.inputs),
            *([("Pixels", found.pixels)] if found.pixels else []),
            *(("Output", _end(end)) for end in found.outputs),
            ("Task", found.task),
            *(("Note", note) for note in found.notes),
            *(("Needs", need) for need in found.needs),
        ]
    )
