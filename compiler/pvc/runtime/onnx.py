"""Runs a model on ONNX Runtime."""

import base64
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pvc.errors import Refusal
from pvc.runtime.app import App

METADATA_PREFIX = "pvc."
_FATAL_ONLY = 4
_CPU = ["CPUExecutionProvider"]
# The ONNX file for: (uint8[4, 4] a, int8[4, 4] b) => (int32[4, 4] c) { c = MatMulInteger(a, b) }
_BYTE_PRODUCT = base64.b64decode(
    "CAg6XgoaCgFhCgFiEgFjIg1NYXRNdWxJbnRlZ2VyOgASAWdaEwoBYRIOCgwIAhIICgIIBAoCCARaEwoBYhIOCgwI"
    "AxIICgIIBAoCCARiEwoBYxIOCgwIBhIICgIIBAoCCARCBAoAEAo="
)


@cache
def int8_saturates() -> bool:
    """On x86 without VNNI, ONNX Runtime's usual int8 product clips the sum of two large terms."""
    import onnxruntime

    session = onnxruntime.InferenceSession(_BYTE_PRODUCT, providers=_CPU)
    largest = {"a": np.full((4, 4), 255, np.uint8), "b": np.full((4, 4), 127, np.int8)}
    return bool((session.run(None, largest)[0] != 4 * 255 * 127).any())


def as_metadata(description: App) -> dict[str, str]:
    """One entry of JSON for each field, such as `pvc.labels` and `pvc.preprocessing`."""
    fields = json.loads(description.to_json())
    return {METADATA_PREFIX + key: json.dumps(value) for key, value in fields.items()}


class OnnxEngine:
    """A session on the CPU, with a thread for each core unless `threads` says otherwise.

    Without `optimize` it starts quickly and computes nothing ahead, which suits a check.
    """

    def __init__(
        self, model: Path | bytes, threads: int | None = None, *, optimize: bool = True
    ) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise Refusal("this model needs ONNX Runtime: run `pip install onnxruntime`") from None
        self._place = f"{model}: " if isinstance(model, Path) else ""
        if isinstance(model, Path) and not model.is_file():
            raise Refusal(f"{model}: there is no such file")
        levels = onnxruntime.GraphOptimizationLevel
        # The exact product is half as fast, and lacks a file's own QLinear operators on int8.
        for exact in ("1", "0") if int8_saturates() else ("0",):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads or 0
            options.log_severity_level = _FATAL_ONLY
            if not optimize:
                options.graph_optimization_level = levels.ORT_DISABLE_ALL
            options.add_session_config_entry("session.x64quantprecision", exact)
            try:
                self.session = onnxruntime.InferenceSession(model, options, _CPU)
                break
            except Exception as error:  # its errors share no narrower base class
                problem = error
        else:
            raise Refusal(f"{self._place}ONNX Runtime cannot load the model: {problem}")
        self._names = [end.name for end in self.session.get_inputs()]

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        """With -1 for an open size."""
        return [_shape(end.shape) for end in self.session.get_inputs()]

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [_shape(end.shape) for end in self.session.get_outputs()]

    def description(self) -> App:
        """What `pvc build --runtime onnx` wrote into the model."""
        entries = self.session.get_modelmeta().custom_metadata_map
        try:
            fields = {
                key.removeprefix(METADATA_PREFIX): json.loads(text)
                for key, text in entries.items()
                if key.startswith(METADATA_PREFIX)
            }
            return App.from_json(json.dumps(fields))
        except (KeyError, TypeError, ValueError):
            raise Refusal(
                f"{self._place}the model does not hold its preprocessing and labels; "
                "`pvc build MODEL --target host --runtime onnx` writes one that does"
            ) from None

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        try:
            return list(self.session.run(None, dict(zip(self._names, inputs, strict=True))))
        except Exception as error:
            raise Refusal(f"{self._place}ONNX Runtime cannot run the model: {error}") from error


def _shape(declared: Sequence[int | str | None]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else -1 for size in declared)
