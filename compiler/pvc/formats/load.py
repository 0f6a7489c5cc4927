"""Reads any model file. Each reader is imported only when its format comes up."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pvc.errors import Refusal
from pvc.formats.cuts import WITHOUT_TAIL, Cuts
from pvc.formats.identify import identify
from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.truncate import truncated, with_positions


def load_model(
    path: Path | str, input_size: InputSize | None = None, cuts: Cuts = WITHOUT_TAIL
) -> LoadedModel:
    """Read a model. `input_size` is the height and width, where the file leaves them open."""
    path = Path(path)
    with naming(path):
        if cuts.stop_at is None:
            return _read(path, input_size, cuts)
        return replace(_read_up_to(cuts.stop_at, path, input_size, cuts), labels=())


def _read_up_to(layer: str, path: Path, size: InputSize | None, cuts: Cuts) -> LoadedModel:
    """The layer is one that `pvc inspect` lists, or else one of the file's own."""
    try:
        whole = _read(path, size, Cuts(cuts.start_at))
    except Refusal:
        return _read(path, size, cuts)
    try:
        return truncated(whole, layer) or _read(path, size, cuts)
    except Refusal as refusal:
        raise with_positions(refusal, whole) from None


def _read(path: Path, size: InputSize | None, cuts: Cuts) -> LoadedModel:
    match identify(path):
        case "tflite":
            from pvc.formats.tflite.read import read_tflite_file

            return read_tflite_file(path, size, cuts)
        case "onnx":
            from pvc.formats.onnx.read import read_onnx

            return read_onnx(path, size, cuts)
        case "keras" | "h5" as kind:
            from pvc.formats.keras.read import read_keras

            return read_keras(path, kind, size, cuts)
        case "savedmodel":
            from pvc.formats.savedmodel.read import read_saved_model

            return read_saved_model(path, size, cuts)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before each refusal."""
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"{path}: {refusal}",)
        raise
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror or error}") from error
