"""Trains the station's object finder, and replaces the one that pvc ships."""

from pathlib import Path

import click
import numpy as np

from pvc.common.progress import progress
from pvc_host.station.backbone import DEFAULT_BACKBONE
from pvc_host.station.backbone.session import Backbone
from pvc_host.station.finder import WEIGHTS
from pvc_models.finder.network import fit
from pvc_models.finder.views import read_photographs, views_of


@click.command(help=__doc__)
@click.argument("annotations", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--epochs", type=click.IntRange(1), default=14, show_default=True)
def main(annotations: Path, images: Path, epochs: int) -> None:
    photographs, random = read_photographs(annotations, images), np.random.default_rng(0)
    sources, backbone = [one for one in photographs if one.cut_outs], Backbone(DEFAULT_BACKBONE)
    views = (
        (backbone.patches(pixels), boxes)
        for photograph in progress(photographs, "Reading")
        for pixels, boxes in views_of(photograph, sources, random)
    )
    weights = fit(views, epochs, click.echo)
    np.savez(
        WEIGHTS,
        allow_pickle=False,
        **{name: value.astype(np.float16) for name, value in weights.items()},
    )


main()
