"""Calibration samples, from a folder of images or a `.npy`, one at a time."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.common.parallel import in_parallel
from pvc.common.units import counted, format_shape
from pvc.data.images import is_image, list_images, read_image
from pvc.errors import Refusal
from pvc.formats import LoadedModel
from pvc.ir.graph import Array, Shape
from pvc.vision import Preprocessing, Preprocessor

_KEPT_BYTES = 64 * 1024 * 1024  # of resized pictures, so that later passes decode nothing


@dataclass(frozen=True)
class CalibrationData:
    samples: Callable[[], Iterator[Sequence[Array]]]  # each call starts again
    count: int
    input_range: tuple[float, float] | None = None

    @property
    def is_blank(self) -> bool:
        """Whether each input holds one value throughout, as a placeholder of zeros does."""
        firsts = [values.flat[0] for values in next(self.samples())]
        pairs = (pair for sample in self.samples() for pair in zip(sample, firsts, strict=True))
        return all((values == first).all() for values, first in pairs)


def holds_images(path: Path) -> bool:
    if not path.exists():
        raise Refusal(f"{path}: there is no such file or folder for --calibration")
    return path.is_dir() or is_image(path)


def from_images(path: Path, spec: Preprocessing, shape: Shape) -> CalibrationData:
    """Through the very code that the firmware runs on its frames."""
    images = list_images(path) if path.is_dir() else [path]
    if not images:
        raise Refusal(f"{path}: there is no image in or below this folder to calibrate with")
    preprocessor = Preprocessor(spec)
    kept: dict[Path, Array] = {}

    def sample(image: Path) -> Sequence[Array]:
        picture = kept.get(image)
        if picture is None:
            picture = preprocessor.picture(read_image(image)).values
            if len(kept) * picture.nbytes < _KEPT_BYTES:
                kept[image] = picture
        return [preprocessor.encode(picture).reshape(shape)]

    def samples() -> Iterator[Sequence[Array]]:
        return map(sample, images) if len(kept) == len(images) else in_parallel(sample, images)

    levels = spec.levels()
    return CalibrationData(samples, len(images), (float(levels.min()), float(levels.max())))


def _open_arrays(path: Path, names: Sequence[str]) -> list[Array]:
    """One array for each input: a `.npy`, or a `.npz` by the inputs' names or in their order."""
    try:
        opened = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(opened, np.ndarray):
            return [opened]
        with opened:
            return [opened[key] for key in (names if set(names) <= set(opened) else opened)]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile):
        raise Refusal(
            f"{path}: this is not a whole .npy of numbers; write one with "
            'numpy.save("calibration.npy", inputs.astype("float32")), or give a folder of images'
        ) from None


def _batch_first(path: Path, array: Array, model: LoadedModel, index: int) -> Array:
    """A view with the axes (sample, *the file's shape)."""
    wanted = model.file_input_shape(index)
    if array.dtype.kind not in "fiu":
        raise Refusal(f"{path}: it holds {array.dtype}; calibration takes float32")

    def without_ones(shape: Shape) -> Shape:
        return tuple(size for size in shape if size != 1)

    if without_ones(wanted) in (without_ones(array.shape[1:]), without_ones(array.shape)):
        if not array.size:
            raise Refusal(f"{path}: it holds no samples")
        return array.reshape(-1, *wanted)
    one = wanted[1:] if wanted[:1] == (1,) else wanted
    hint = "; transpose it" if sorted(array.shape[1:]) == sorted(one) else ""
    raise Refusal(
        f"{path}: its shape is {format_shape(array.shape)}, but the model's input "
        f"{model.graph.inputs[index].name!r} needs Nx{format_shape(one)}{hint}"
    )


def from_arrays(path: Path, model: LoadedModel) -> CalibrationData:
    """Inputs exactly as the float model takes them, batch first."""
    names = [tensor.name for tensor in model.graph.inputs]
    arrays = _open_arrays(path, names)
    if len(arrays) != len(names):
        raise Refusal(
            f"{path}: it holds {counted(len(arrays), 'array')}, and the model has the inputs "
            f"{', '.join(map(repr, names))}; write one for each with numpy.savez"
        )
    arrays = [_batch_first(path, array, model, index) for index, array in enumerate(arrays)]
    if len({len(array) for array in arrays}) > 1:
        raise Refusal(f"{path}: its arrays hold different numbers of samples")

    def samples() -> Iterator[Sequence[Array]]:
        for number, row in enumerate(zip(*arrays, strict=True)):
            inputs = [np.asarray(values, np.float32) for values in row]
            if not all(np.isfinite(values).all() for values in inputs):
                raise Refusal(f"{path}: sample {number} holds NaN or infinity; remove it")
            yield [model.to_graph_layout(values, index) for index, values in enumerate(inputs)]

    return CalibrationData(samples, len(arrays[0]))
