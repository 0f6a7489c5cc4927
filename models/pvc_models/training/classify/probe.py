"""What a few of the user's images say about how to train on them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.vision import Preprocessing, Preprocessor
from pvc_models.type_aliases import Pixels

_PROBES = 40
_LEAST_COLOUR = 4  # levels; a grey JPEG's channels differ by less


def has_colour(classes: dict[str, list[Path]]) -> bool:
    return any(np.ptp(image[::4, ::4], axis=2).max() > _LEAST_COLOUR for image in _probes(classes))


def share_without_line(classes: dict[str, list[Path]], spec: Preprocessing) -> float:
    """Of the frames that should show a line, those in which binarisation finds none."""
    lines = {name: paths for name, paths in classes.items() if class_key(name) != "none"}
    preprocessor = Preprocessor(spec)
    lost = [preprocessor.picture(image).track is None for image in _probes(lines)]
    return sum(lost) / max(len(lost), 1)


def _probes(classes: dict[str, list[Path]]) -> Iterator[Pixels]:
    paths = [path for paths in classes.values() for path in paths]
    for path in paths[:: len(paths) // _PROBES + 1]:
        with suppress(Refusal):  # loading names all the broken images together
            yield read_image(path)
