"""Runs a backbone in ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from pvc.data.images import Pixels
from pvc.errors import Refusal
from pvc_host.station.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from pvc_host.station.backbone.to_onnx import onnx_stages

_OPEN_SIDE = 224  # for a model that takes any size


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Idle threads would spin through the time in which frames are cut up and stored.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise Refusal(f"{path}: not an ONNX model that can be run: {error}") from None


class Backbone:
    """`source` is a name on Hugging Face, a folder with such a model's files, or an ONNX file.

    A float model takes `pixel_range`. Without one, channels first means ImageNet's normalisation.
    """

    def __init__(
        self, source: str, pixel_range: tuple[float, float] | None = None, threads: int = 0
    ) -> None:
        self.source = source
        own = Path(source).is_file() or source.lower().endswith(".onnx")
        paths = [Path(source)] if own else onnx_stages(source)
        self._stages = [open_session(path, threads) for path in paths]

        inputs = self._stages[0].get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        types = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in types:
            raise Refusal(f"{source}: a backbone takes one RGB image, as uint8 or float32")
        self._type = types[inputs[0].type]
        self._channels_first = shape[1] == 3
        sides = shape[2:] if self._channels_first else shape[1:3]
        metadata = {} if own else self._stages[0].get_modelmeta().custom_metadata_map
        side = int(metadata.get("side", _OPEN_SIDE))
        self._height, self._width = (s if isinstance(s, int) else side for s in sides)
        self._patch = int(metadata.get("patch", self._width))
        self._black, self._white = self._levels(pixel_range)

    @property
    def grid(self) -> int:
        """The patches along a side at the full size, or 1 if it takes no smaller size."""
        return self._width // self._patch

    def patches(self, pixels: Pixels) -> list[NDArray[np.float32]]:
        """Maps of features from two depths, each `grid` by `grid`. This needs a `grid` above 1."""
        maps = self._run(self._stages[0], self._input_of(pixels, self.grid))[1:]
        return [rows[0, -(self.grid**2) :].reshape(self.grid, self.grid, -1) for rows in maps]

    def features(self, pixels: Pixels, grid: int | None = None) -> NDArray[np.float32]:
        """A vector of unit length for the whole picture. A smaller `grid` is faster and coarser."""
        output = self._input_of(pixels, grid or self.grid)
        for stage in self._stages:
            output = np.asarray(self._run(stage, output)[0], np.float32)
        if output.ndim == 4:
            output = output.mean(axis=(2, 3) if self._channels_first else (1, 2))
        vector = output[0, 0] if output.ndim == 3 else output.ravel()  # a transformer's class token
        length = np.linalg.norm(vector)
        if not np.isfinite(length):
            raise Refusal(f"{self.source}: its output is not finite; check --pixel-range")
        return np.asarray(vector / max(length, np.float32(1e-12)))

    def _input_of(self, pixels: Pixels, grid: int) -> NDArray[Any]:
        size = (self._width * grid // self.grid, self._height * grid // self.grid)
        image = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        values = np.asarray(image)[None]
        if self._type is np.float32:
            values = (self._black + values * ((self._white - self._black) / 255)).astype(np.float32)
        return values.transpose(0, 3, 1, 2) if self._channels_first else values

    def _run(self, stage: onnxruntime.InferenceSession, values: NDArray[Any]) -> list[Any]:
        try:
            return list(stage.run(None, {stage.get_inputs()[0].name: values}))
        except Exception as error:
            raise Refusal(f"{self.source}: it fails on one image: {error}") from None

    def _levels(self, pixel_range: tuple[float, float] | None) -> NDArray[np.float64]:
        if pixel_range or self._type is np.uint8:
            return np.array(pixel_range or (0.0, 255.0))
        if not self._channels_first:
            raise Refusal(
                f"{self.source}: say what black and white were to it in training, "
                "with --pixel-range 0:255, 0:1 or -1:1"
            )
        return np.asarray(np.subtract([[0], [1]], IMAGENET_MEAN) / IMAGENET_DEVIATION)
