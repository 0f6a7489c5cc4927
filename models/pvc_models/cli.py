"""The commands `pvc train`, `pvc sweep` and `pvc pipe simulate`."""

import click


@click.command()
def train() -> None:
    """Train a model from a folder of images, ready for `pvc build`."""


@click.command()
def sweep() -> None:
    """Train and compile a family of networks, and show the best that fits."""


@click.command()
def simulate() -> None:
    """Render labelled pipe interiors, as stills or as a drive."""
