"""`pvc init`."""

from pathlib import Path
from typing import Any

import click

from pvc.cli.options import budget_options, build_options, model_options
from pvc.cli.output import json_option, print_json, print_rows


@click.command()
@click.argument("model", required=False, type=click.Path(path_type=Path))
@model_options
@build_options
@budget_options
@json_option
def command(model: Path | None, as_json: bool, **flags: Any) -> None:
    """Write a pvc.toml here, so that `pvc build` needs no flags.

    Without MODEL, it takes the one model in this folder. It takes a labels.txt beside the model.
    """
    from pvc.cli.new_project import start_project
    from pvc.project.settings import FILE_NAME

    table = start_project(model, **flags).as_typed(Path())
    if as_json:
        print_json({"file": FILE_NAME, "settings": table})
        return
    click.echo(f"Wrote {FILE_NAME}\n")
    rows = [(key, str(value)) for key, value in table.items() if key != "format"]
    step = "" if "model" in table else f"name your model in {FILE_NAME}, then "
    print_rows([*rows, ("Next", f"{step}pvc build")])
