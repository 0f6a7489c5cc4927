"""`pvc station`."""

import click


@click.group()
def station() -> None:
    """Recognise and learn objects for a fleet of robots."""
