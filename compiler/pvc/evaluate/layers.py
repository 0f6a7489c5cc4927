"""A build against the float model that it was quantised from, by output and by layer."""

from pathlib import Path
from typing import TYPE_CHECKING

from pvc.data.images import list_images, read_image
from pvc.errors import Refusal
from pvc.evaluate import arrays
from pvc.project.folder import Build
from pvc.runtime.app import TensorSpec
from pvc.vision import Encoding, Preprocessor

if TYPE_CHECKING:
    from pvc.quantize.comparison import Comparison

_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 32
_MACS = 400_000_000  # in all: this runs in NumPy, so a large model gets fewer samples


def against_float(build: Build, data: Path) -> "Comparison | None":
    """On a spread of a folder's images or of a `.npy`'s real inputs. None without a float model."""
    source, spec = build.float_graph(), build.report.preprocessing
    int8 = build.int8_graph() if source else None
    if source is None or int8 is None:
        return None
    from pvc.quantize import compare

    first, *others = source.inputs
    most = min(max(_MACS // max(build.report.macs, 1), _FEWEST_SAMPLES), _MOST_SAMPLES)
    if arrays.is_array(data) and not others:
        batch = arrays.as_batch(arrays.open_array(data), TensorSpec.of(first), data)
        if batch.dtype.kind != "f":
            raise Refusal(f"{data}: it holds {batch.dtype}; give the float model's own inputs")
        values = (one.astype(first.dtype) for one in batch[:: -(-len(batch) // most)])
    elif spec and not others and data.is_dir() and (images := list_images(data)):
        preprocess = Preprocessor(spec, Encoding.of(first))
        values = (preprocess(read_image(path)) for path in images[:: -(-len(images) // most)])
    else:
        needs = "a folder of images or a .npy" if spec else "one input, and a .npy of its samples"
        raise Refusal(f"{data}: to compare {build.report.name} with float, pvc needs {needs}")
    return compare(source, int8, ([value.reshape(first.shape)] for value in values))
