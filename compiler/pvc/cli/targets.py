"""`pvc targets`."""

import click

from pvc.cli.output import json_option, print_json, print_table
from pvc.common.units import format_size


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the targets and their boards."""
    from pvc.platforms.registry import all_boards, is_default

    boards = all_boards()
    if as_json:
        listed = [b.model_dump(mode="json") | {"default": is_default(b)} for b in boards]
        print_json({"boards": listed})
        return
    rows = []
    for board in boards:
        name = board.name + (" (default)" if is_default(board) else "")
        sizes = board.memory.ram, board.memory.external_ram, board.memory.flash
        shown = [format_size(size) if size else "-" for size in sizes]
        rows.append((board.target, name, board.title, board.clock_mhz, *shown))
    print_table(("target", "board", "", "MHz", "RAM", "external", "flash"), rows, left=3)
    click.echo("\nRAM is what the SDK leaves. The camera's buffers come out of it too.")
