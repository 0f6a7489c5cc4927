"""Runs a backbone in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from pvc.data.images import Pixels
from pvc.errors import Refusal
from pvc_host.station.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from pvc_host.station.backbone.to_onnx import onnx_file

_OPEN_SIDE = 224  # for a model that takes any size


class Backbone:
    """`source` is a name on Hugging Face, a folder with such a model's files, or an ONNX file.

    A float model takes `pixel_range`. Without one, channels first means ImageNet's normalisation.
    """

    def __init__(
        self, source: str, pixel_range: tuple[float, float] | None = None, threads: int = 0
    ) -> None:
        self.source = source
        own = Path(source).is_file() or source.lower().endswith(".onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        # Idle threads would spin through the time in which frames are cut up and stored.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = Path(source) if own else onnx_file(source)
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise Refusal(f"{path}: not an ONNX model that can be run: {error}") from None

        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        types = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in types:
            raise Refusal(f"{source}: a backbone takes one RGB image, as uint8 or float32")
        self._input, self._type = inputs[0].name, types[inputs[0].type]
        self._channels_first = shape[1] == 3
        sides = shape[2:] if self._channels_first else shape[1:3]
        self._height, self._width = (s if isinstance(s, int) else _OPEN_SIDE for s in sides)
        self._black, self._white = self._levels(pixel_range)

    def features(self, pixels: Pixels) -> NDArray[np.float32]:
        """A vector of unit length for the whole picture."""
        size = (self._width, self._height)
        image = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        values = np.asarray(image)[None]
        if self._type is np.float32:
            values = (self._black + values * ((self._white - self._black) / 255)).astype(np.float32)
        if self._channels_first:
            values = values.transpose(0, 3, 1, 2)
        try:
            output = np.asarray(self._session.run(None, {self._input: values})[0], np.float32)
        except Exception as error:
            raise Refusal(f"{self.source}: it fails on one image of {size}: {error}") from None
        if output.ndim == 4:
            output = output.mean(axis=(2, 3) if self._channels_first else (1, 2))
        vector = output[0, 0] if output.ndim == 3 else output.ravel()  # a transformer's class token
        length = np.linalg.norm(vector)
        if not np.isfinite(length):
            raise Refusal(f"{self.source}: its output is not finite; check --pixel-range")
        return np.asarray(vector / max(length, np.float32(1e-12)))

    def _levels(self, pixel_range: tuple[float, float] | None) -> NDArray[np.float64]:
        if pixel_range or self._type is np.uint8:
            return np.array(pixel_range or (0.0, 255.0))
        if not self._channels_first:
            raise Refusal(
                f"{self.source}: say what black and white were to it in training, "
                "with --pixel-range 0:255, 0:1 or -1:1"
            )
        return np.asarray(np.subtract([[0], [1]], IMAGENET_MEAN) / IMAGENET_DEVIATION)
