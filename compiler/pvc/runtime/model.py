"""A built model as a Python object: the same for generated C, an emulator and ONNX Runtime."""

import ctypes
import time
from collections.abc import Generator, Sequence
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
from pvc.runtime.prediction import UNKNOWN, Found, Prediction
from pvc.vision import Box, Decoder, Preprocessor, Smoother, View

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
        spec, task = description.preprocessing, description.task
        self._preprocessors = {
            camera: Preprocessor(spec, description.inputs[0].encoding, orientation, library)
            for camera, orientation in ((False, None), (True, description.orientation))
            if spec
        }
        self._decoder = self._smoother = None
        if task.kind != "raw":
            self._decoder = Decoder(task, description.outputs[0].encoding, library)
        if task.kind == "classify":
            self._smoother = Smoother(task.classes, description.window, library)
        independent = self.labels if task.kind == "multilabel" else ()
        self._label_votes = {
            label: Smoother(1, description.window, library) for label in independent
        }

    def run(self, *inputs: Array) -> Prediction:
        """One inference on tensors of the model's own type, or on real numbers to quantise."""
        ends = self.description.inputs
        if len(inputs) != len(ends):
            names = ", ".join(end.name for end in ends)
            raise Refusal(f"the model takes {len(ends)} input(s), {names}, and got {len(inputs)}")
        return self._infer([_fitted(*pair) for pair in zip(inputs, ends, strict=True)])

    def predict(
        self, frame: Array | str | Path, pixel_format: str | None = None, *, camera: bool = False
    ) -> Prediction:
        """One inference on an image file, or on uint8 pixels of any size.

        Pixels are grey, RGB or RGBX by their shape; OpenCV's need `pixel_format="bgr"`.
        With `camera`, the build's rotation, mirror and flip make them upright first.
        """
        pixels = read_image(Path(frame)) if isinstance(frame, str | Path) else np.asarray(frame)
        preprocessor = self.preprocessor(camera=camera)
        view = preprocessor.view(pixels, pixel_format)
        prediction = self._infer([view.values[None]], view)
        if not (view.track or prediction.points):
            return prediction

        def in_frame(box: Box) -> Box:
            return preprocessor.to_frame(box, pixels.shape[1], pixels.shape[0])

        points = prediction.points and tuple(
            _found(point.label, point.confidence, in_frame(point.box))
            for point in prediction.points
        )
        if not view.track:
            return replace(prediction, points=points)
        width = preprocessor.spec.width
        offset = int(100 * (2 * view.track.x + view.track.width - width) / width)
        return replace(prediction, track=in_frame(view.track), offset=offset, points=points)

    def step(
        self, frame: Array | str | Path, pixel_format: str | None = None, *, camera: bool = False
    ) -> Prediction:
        """`predict`, for the next frame of a sequence: a classifier's answer is also smoothed."""
        return self.smooth(self.predict(frame, pixel_format, camera=camera))

    def smooth(self, prediction: Prediction) -> Prediction:
        """Count the vote of a sequence's next prediction, and fill in `smoothed`."""
        if prediction.labels is not None:
            present = set(prediction.labels)
            kept = [
                label
                for label, votes in self._label_votes.items()
                if votes.vote(0 if label in present else None) == 0
            ]
            return replace(prediction, smoothed_labels=tuple(kept))
        if self._smoother is None:
            return prediction
        answer = self._smoother.vote(prediction.vote)
        return replace(prediction, smoothed=UNKNOWN if answer is None else self.labels[answer])

    def reset(self) -> None:
        """Forget the votes, before another sequence."""
        if self._smoother:
            self._smoother.reset()
        for votes in self._label_votes.values():
            votes.reset()

    def watch(self, source: str | Path) -> Generator[tuple[Frame, Prediction], None, None]:
        """Step through a folder, a video, or a camera: `usb`, `usb:1`, `picamera`."""
        self.reset()
        camera = is_camera(source)
        with closing(read_frames(source, self.description.sensor)) as frames:
            for frame in frames:
                yield frame, self.step(frame.pixels, camera=camera)

    def preprocessor(self, *, camera: bool = False) -> Preprocessor:
        if not self._preprocessors or len(self.description.inputs) > 1:
            shapes = " and ".join(str(end.shape) for end in self.description.inputs)
            raise Refusal(
                f"{self.description.name} takes {shapes}, and not one image: "
                "give it arrays, or a .npy file for each input"
            )
        return self._preprocessors[camera]

    def close(self) -> None:
        if hasattr(self.engine, "close"):
            self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _infer(self, inputs: Sequence[Array], view: View | None = None) -> Prediction:
        with self.turn:
            start = time.perf_counter()
            outputs = tuple(self.engine.run(inputs))
            milliseconds = (time.perf_counter() - start) * 1000
        quality = view.quality if view else "usable"
        if self._decoder is None:
            return Prediction(outputs, milliseconds, quality)
        if outputs[0].dtype.kind == "f" and np.isnan(outputs[0]).any():
            raise Refusal(f"{self.description.name} gave NaN: check its weights and its inputs")
        if self.description.task.kind == "grid":
            # A frame that shows nothing has no objects, whatever the model makes of it.
            found = self._decoder.points(outputs[0]) if quality == "usable" else []
            points = tuple(_found(self.labels[p.label], p.confidence, p.box) for p in found)
            return Prediction(outputs, milliseconds, quality, points=points)
        if self.description.task.kind == "multilabel":
            answers = self._decoder.classify_labels(outputs[0])
            present = [a.label for a in answers if a.vote is not None and quality == "usable"]
            return Prediction(
                outputs,
                milliseconds,
                quality,
                labels=tuple(self.labels[index] for index in present),
                confidences={self.labels[a.label]: a.confidence for a in answers},
                probabilities=self._decoder.probabilities(outputs[0])[0],
            )
        index, confidence, vote = self._decoder.classify(outputs[0])
        return Prediction(
            outputs,
            milliseconds,
            quality,
            label=self.labels[index],
            index=index,
            confidence=confidence,
            trusted=vote is not None and quality == "usable",
            probabilities=self._decoder.probabilities(outputs[0])[0],
        )


def _found(label: str, confidence: float, box: Box) -> Found:
    return Found(label, confidence, box.x + box.width // 2, box.y + box.height // 2, box)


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
