"""Runs an ONNX file, or a build that was made with `--runtime onnx`."""

from pathlib import Path

from pvc.runtime.model import Model
from pvc.runtime.onnx import OnnxEngine


def open_engine(path: Path | str, threads: int | None = None) -> OnnxEngine:
    """Any ONNX model, from arrays to arrays."""
    path = Path(path)
    return OnnxEngine(path / "model.onnx" if path.is_dir() else path, threads)


def open_build(path: Path | str, threads: int | None = None) -> Model:
    """A build, or its `model.onnx` alone, which holds its own preprocessing and labels."""
    engine = open_engine(path, threads)
    return Model(engine, engine.description())
