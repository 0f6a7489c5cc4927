"""Reads any model file. Each reader is imported only when its format comes up."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pvc.errors import Refusal
from pvc.formats.identify import identify
from pvc.formats.loaded import InputSize, LoadedModel


def load_model(path: Path | str, input_size: InputSize | None = None) -> LoadedModel:
    """Read a model. `input_size` is the height and width, where the file leaves them open."""
    path = Path(path)
    with naming(path):
        match identify(path):
            case "tflite":
                from pvc.formats.tflite.read import read_tflite_file

                return read_tflite_file(path, input_size)
            case "onnx":
                from pvc.formats.onnx.read import read_onnx

                return read_onnx(path, input_size)
            case "keras" | "h5" as kind:
                from pvc.formats.keras.read import read_keras

                return read_keras(path, kind, input_size)
            case "savedmodel":
                from pvc.formats.savedmodel.read import read_saved_model

                return read_saved_model(path, input_size)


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
