"""`pvc robot`."""

import click


@click.group()
def robot() -> None:
    """Send a robot's frames to a station, and take its actions."""
