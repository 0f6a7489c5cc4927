"""`pvc doctor`."""

from dataclasses import asdict

import click

from pvc.cli.output import json_option, print_json, print_table
from pvc.errors import CheckFailed


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show what works on this computer, and how to get the rest."""
    from pvc.check.doctor import examine

    parts = examine()
    broken = [part for part in parts if part.required and not part.works]
    if as_json:
        print_json({"passed": not broken, "parts": [asdict(part) for part in parts]})
    else:
        rows = [(part.name, part.state, part.detail) for part in parts]
        print_table(("for", "state", "detail"), rows, left=3)
    if broken:
        raise CheckFailed("; ".join(part.detail for part in broken))
