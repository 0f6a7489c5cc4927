"""Opens ONNX Runtime sessions."""

from pathlib import Path

import onnxruntime

from pvc.errors import Refusal

_FATAL_ONLY = 4


def open_session(model: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    """A session on the CPU, with one thread for each core unless `threads` says otherwise."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base class
        place = f"{model}: " if isinstance(model, Path) else ""
        raise Refusal(f"{place}ONNX Runtime cannot load the model: {error}") from error
