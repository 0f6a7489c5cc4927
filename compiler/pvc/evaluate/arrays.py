"""Samples from `.npy` files, and outputs to them, in constant memory."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

import numpy as np

from pvc.common.files import replacing
from pvc.errors import Refusal
from pvc.ir.graph import Array
from pvc.runtime.app import TensorSpec
from pvc.runtime.model import fit_shape


def is_array(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".npy"


def open_array(path: Path) -> Array:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise Refusal(f"{path}: not a .npy file of numbers ({error})") from None
    if not isinstance(array, np.ndarray) or not array.size or not array.ndim:
        raise Refusal(f"{path}: it holds no samples: save one array, batch first, with np.save")
    return array


def holds_frames(array: Array, end: TensorSpec) -> bool:
    """Whether an array for an image model is pixels, where the model's own type is another."""
    return array.dtype == np.uint8 and end.dtype != "uint8" and array.ndim >= 2


def as_frames(array: Array) -> Array:
    """Give (H, W), (H, W, C), (N, H, W) and (N, H, W, C) a batch axis."""
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    return array[None] if single else array


def as_batch(array: Array, end: TensorSpec, path: Path) -> Array:
    """The array with a batch axis, in the model's layout. PyTorch's NCHW is taken too."""
    candidates = [array, array[None]]
    if len(end.shape) == 4:
        candidates += [np.moveaxis(one, -3, -1) for one in candidates if one.ndim >= 4]
    for batch in candidates:
        if fit_shape(batch.shape[1:], end.shape):
            return batch
    wanted = ", ".join(map(str, end.shape[1:] if end.shape[:1] == (1,) else end.shape))
    raise Refusal(f"{path}: its shape is {array.shape}; the input {end.name} needs (N, {wanted})")


def samples(paths: Sequence[Path], ends: Sequence[TensorSpec]) -> Iterator[tuple[Array, ...]]:
    """One sample at a time, from one file for each of the model's inputs."""
    batches = [as_batch(open_array(p), end, p) for p, end in zip(paths, ends, strict=True)]
    if len({len(batch) for batch in batches}) > 1:
        counts = ", ".join(f"{p} has {len(b)}" for p, b in zip(paths, batches, strict=True))
        raise Refusal(f"each input needs the same number of samples: {counts}")
    return zip(*batches, strict=True)


class OutputWriter:
    """Stacks outputs as the model stores them: one in a `.npy`, or all by name in a `.npz`."""

    def __init__(self, path: Path, ends: Sequence[TensorSpec]) -> None:
        if path.suffix.lower() != ".npz" and not (is_array(path) and len(ends) == 1):
            suffixes = ".npy or .npz" if len(ends) == 1 else ".npz"
            raise Refusal(f"{path}: the name for {len(ends)} output(s) must end in {suffixes}")
        self._path, self._ends, self._count = path, ends, 0
        self._shapes: list[tuple[int, ...]] = []
        self._resources = ExitStack()
        self._spools = [self._resources.enter_context(tempfile.TemporaryFile()) for _ in ends]  # noqa: SIM115

    def append(self, outputs: Sequence[Array]) -> None:
        shapes = [out.shape[1:] if out.shape[:1] == (1,) else out.shape for out in outputs]
        if self._count and shapes != self._shapes:
            raise Refusal(f"{self._path}: outputs of shapes {self._shapes} and {shapes} differ")
        self._shapes, self._count = shapes, self._count + 1
        for spool, output in zip(self._spools, outputs, strict=True):
            spool.write(output.tobytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._resources:
            if error is None and self._count:
                with replacing(self._path) as file:
                    self._save(file)

    def _save(self, file: IO[bytes]) -> None:
        if is_array(self._path):
            self._copy(0, file)
            return
        names = [end.name for end in self._ends]
        if len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
            names = [f"output_{index}" for index in range(len(names))]
        with zipfile.ZipFile(file, "w") as archive:
            for index, name in enumerate(names):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    self._copy(index, member)

    def _copy(self, index: int, file: IO[bytes]) -> None:
        descr = np.lib.format.dtype_to_descr(np.dtype(self._ends[index].dtype))
        shape = (self._count, *self._shapes[index])
        header = io.BytesIO()
        fields = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(header, fields)
        file.write(header.getvalue())
        self._spools[index].seek(0)
        shutil.copyfileobj(self._spools[index], file)
