"""A built model as a Python object: the same for generated C, an emulator and ONNX Runtime."""

import ctypes
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pvc.data.frames import Frame, is_camera, read_frames
from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.loop import Loop
from pvc.runtime.silence import PATIENCE_SECONDS, with_alarm
from pvc.tasks.prediction import Prediction
from pvc.vision import Preprocessor

Array = NDArray[Any]


class Engine(Protocol):
    """Runs one inference. If it has a `close`, the model calls that."""

    def run(self, inputs: Sequence[Array]) -> list[Array]: ...


class Model:
    """Frames or tensors in, predictions out. Threads may share one, but not its smoother."""

    def __init__(
        self, engine: Engine, description: App, library: ctypes.CDLL | None = None
    ) -> None:
        self.engine, self.description = engine, description
        self.labels = description.labels
        # A lock here makes threads take turns at the engine, and keeps the wait out of its time.
        self.turn: AbstractContextManager[object] = nullcontext()
        self._library, self._loop = library, Loop(description, library)

    def decode_with(self, **keys: Any) -> None:
        """Change the task's keys, such as its `threshold`. The smoother starts again."""
        self.description = replace(self.description, task=replace(self.description.task, **keys))
        self._loop = Loop(self.description, self._library)

    def run(self, *inputs: Array) -> Prediction:
        """One inference on tensors of the model's own type, or on real numbers to quantise."""
        ends = self.description.inputs
        if len(inputs) != len(ends):
            names = ", ".join(end.name for end in ends)
            raise Refusal(f"the model takes {len(ends)} input(s), {names}, and got {len(inputs)}")
        fitted = [_fitted(*pair) for pair in zip(inputs, ends, strict=True)]
        return self._loop.look(lambda _: self._infer(fitted))

    def predict(
        self, frame: Array | str | Path, pixel_format: str | None = None, *, camera: bool = False
    ) -> Prediction:
        """One inference on an image file, or on uint8 pixels of any size.

        Pixels are grey, RGB or RGBX by their shape; OpenCV's need `pixel_format="bgr"`.
        With `camera`, the build's rotation, mirror and flip make them upright first.
        """
        pixels = read_image(Path(frame)) if isinstance(frame, str | Path) else np.asarray(frame)
        self.preprocessor()
        return self._loop.look(self._infer, pixels, pixel_format, camera)

    def step(
        self, frame: Array | str | Path, pixel_format: str | None = None, *, camera: bool = False
    ) -> Prediction:
        """`predict`, for the next frame of a sequence: its answer is also smoothed."""
        return self.smooth(self.predict(frame, pixel_format, camera=camera))

    def smooth(self, prediction: Prediction) -> Prediction:
        """Add a sequence's next prediction to the smoother, and give what the robot is told.

        A frame that shows nothing then has no answer of its own.
        """
        return self._loop.conclude(prediction)

    def reset(self) -> None:
        """Forget the votes, before another sequence."""
        self._loop.reset()

    def watch(
        self, source: str | Path, on_silence: Callable[[], object] | None = None
    ) -> Generator[tuple[Frame, Prediction], None, None]:
        """Step through a folder, a video, or a camera: `usb`, `usb:1`, `picamera`.

        When a camera is silent for 0.4 s, the votes are forgotten and `on_silence` is called, on
        another thread. Stop the motors there.
        """

        def alarm() -> None:
            self.reset()
            if on_silence:
                on_silence()

        self.reset()
        camera, sensor = is_camera(source), self.description.sensor
        patience = PATIENCE_SECONDS + (sensor.exposure or 0) / 1e6
        with closing(read_frames(source, sensor)) as frames:
            for frame in with_alarm(frames, patience, alarm) if camera else frames:
                yield frame, self.step(frame.pixels, camera=camera)

    def mask_in_frame(self, prediction: Prediction) -> Array:
        """A segmentation's mask at its frame's size. It is -1 where the model did not look."""
        if (mask := self._loop.mask(prediction)) is None:
            raise Refusal(f"{self.description.name} gives no mask: its task is not `segment`")
        return mask

    def preprocessor(self, *, camera: bool = False) -> Preprocessor:
        if not self.description.preprocessing or len(self.description.inputs) > 1:
            shapes = " and ".join(str(end.shape) for end in self.description.inputs)
            raise Refusal(
                f"{self.description.name} takes {shapes}, and not one image: "
                "give it arrays, or a .npy file for each input"
            )
        return self._loop.preprocessor(camera)

    def close(self) -> None:
        if hasattr(self.engine, "close"):
            self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _infer(self, inputs: Sequence[Array]) -> Prediction:
        """The outputs and their time, with no answer yet."""
        with self.turn:
            start = time.perf_counter()
            outputs = tuple(self.engine.run(inputs))
            return Prediction(outputs, (time.perf_counter() - start) * 1000)


def fit_shape(given: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[int, ...] | None:
    """`wanted` with its open sizes filled in, if `given` is that but for axes of length 1."""
    if -1 not in wanted:
        same = [n for n in given if n != 1] == [n for n in wanted if n != 1]
        return wanted if same else None
    given = (1,) * (len(wanted) - len(given)) + given
    pairs = zip(given, wanted, strict=False)
    return given if len(given) == len(wanted) and all(w in (-1, g) for g, w in pairs) else None


def _fitted(value: Array, end: TensorSpec) -> Array:
    value = np.asarray(value)
    shape = fit_shape(value.shape, end.shape)
    if shape is None or not (value.dtype.name == end.dtype or value.dtype.kind == "f"):
        raise Refusal(
            f"the input {end.name} is {end.dtype} (or float) of shape {end.shape}, "
            f"and this is {value.dtype} of shape {value.shape}"
        )
    if value.dtype.kind != "f":
        return np.asarray(value.reshape(shape), end.dtype)
    if not np.isfinite(value).all():
        raise Refusal(f"the values for the input {end.name} hold NaN or infinity")
    return end.encoding.encode(value.reshape(shape))
