"""What all commands print: one JSON document, or text and tables."""

import json
from collections.abc import Iterable, Sequence

import click

_OWED = "pvc.json_is_owed"


def _owe_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta[_OWED] = wanted
    return wanted


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,
    callback=_owe_json,
    help="Print one JSON document.",
)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))
    click.get_current_context().meta[_OWED] = False


def print_error_json(ctx: click.Context, message: str) -> None:
    """So that `--json` prints its one document even when the command ends before its own."""
    if ctx.meta.get(_OWED):
        print_json({"error": message})


def _printable(text: str) -> str:
    """No text can steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print rows under a header. The first `left` columns are text, and the rest are numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_printable(str(cell)) for cell in row))
    width = None if Console().is_terminal else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Print named lines, with the names in a column."""
    listed = list(rows)
    width = max([8, *(len(name) for name, _ in listed)])
    for name, text in listed:
        colour = "yellow" if name == "Warning" else None
        click.secho(f"  {name:<{width}} {_printable(text)}", fg=colour)
