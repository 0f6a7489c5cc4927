"""The layers of a build that lose most to quantisation, on a user's images."""

from pathlib import Path
from typing import Any

from pvc.build.folder import Build
from pvc.data.images import list_images, read_image
from pvc.vision import Encoding, Preprocessor

_SHOWN = 5
_FEWEST_IMAGES, _MOST_IMAGES = 4, 32
_MACS = 400_000_000  # in all: this runs in NumPy, so a large model gets fewer images


def worst_layers(build: Build, folder: Path) -> list[dict[str, Any]]:
    from pvc.quantize import compare

    source, spec = build.float_graph(), build.description.preprocessing
    int8 = source and build.int8_graph()
    if source is None or int8 is None or spec is None:
        return []
    images = list_images(folder)
    count = min(max(_MACS // max(build.report.macs, 1), _FEWEST_IMAGES), _MOST_IMAGES)
    preprocess = Preprocessor(spec, Encoding.of(source.inputs[0]))
    samples = (
        [preprocess(read_image(path)).reshape(source.inputs[0].shape)]
        for path in images[:: -(-len(images) // count)]
    )
    layers = compare(source, int8, samples).worst_layers(_SHOWN)
    return [{"name": layer.name, "kind": layer.kind, "loss": layer.loss} for layer in layers]
