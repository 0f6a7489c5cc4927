"""The firmware's own frame loop, `pvc_loop.c`, with its hook for the model filled from Python."""

import ctypes
import json
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from ctypes import c_char_p, c_int32, c_uint32, c_void_p
from itertools import accumulate
from typing import Any

import numpy as np

from pvc.runtime.app import App
from pvc.tasks.prediction import UNKNOWN, Prediction
from pvc.vision import Box, Preprocessor, native
from pvc.vision.encoding import Array

Run = Callable[[Sequence[Array]], Prediction]
"""From the inputs that the loop made of a frame, if there is one, to the outputs and their time."""

_Hook = ctypes.CFUNCTYPE(c_int32, c_void_p)
_HOOK_FAILED = -1


def _pointers(names: str) -> list[tuple[str, type[c_void_p]]]:
    return [(name, c_void_p) for name in names.split()]


class _Step(ctypes.Structure):
    _fields_ = (
        *native.words("number status"),
        ("error", c_void_p),
        ("frame", native.Frame),
        ("track", native.Box),
        *native.words("must_stop"),
        ("answer", c_void_p),
        *native.words("is_smoothed command confidence offset wait_us preprocess_us inference_us"),
    )


class _Task(ctypes.Structure):
    _fields_ = (
        *_pointers("decode forget smooth steer write draw"),
        *native.words("decodes_any_frame"),
    )


class _App(ctypes.Structure):
    _fields_ = (
        ("task", _Task),
        *_pointers("decoding preprocessing"),
        ("commands", c_char_p),
        ("label_text", c_char_p),
        ("label_starts", ctypes.POINTER(c_uint32)),
        *native.words("labels window"),
    )


class _Loop(ctypes.Structure):
    _fields_ = (
        *_pointers("take release fill"),
        ("run", _Hook),
        *_pointers("microseconds publish context"),
        *native.words("runs_any_frame"),
        ("step", _Step),
        ("app", _App),
        *_pointers("input outputs history"),
    )


class _Json(ctypes.Structure):
    _fields_ = (
        ("text", c_void_p),
        *native.words("capacity"),
        ("flush", c_void_p),
        *native.words("brief in_frame length after_value"),
        *_pointers("spec frame"),
    )


def label_table(labels: Sequence[str]) -> tuple[list[str], list[int]]:
    """The texts of `pvc_app`, and where each starts once they are joined with zeros."""
    lengths = (len(label.encode()) + 1 for label in labels)
    return [*labels, UNKNOWN], list(accumulate(lengths, initial=0))


def steering_of(prediction: Prediction) -> tuple[int, int, int]:
    """The command, confidence and offset of a prediction that has been smoothed."""
    step = _Step.from_buffer_copy(prediction.state)
    return step.command, step.confidence, step.offset


def _guarded(work: Callable[[], None], errors: list[BaseException]) -> Generator[int, Any, None]:
    """A hook's body. ctypes drops what a callback raises, even Ctrl-C, so it is kept in `errors`.

    A generator is resumed inside its `try`. A function could be interrupted on its way there.
    """
    try:
        while True:
            yield 0
            work()
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    yield _HOOK_FAILED


class _Turn(threading.local):
    """Each thread's own `pvc_loop`, with the memory that it points to."""

    def __init__(self, app: App, constants: _App) -> None:
        self.answer = (c_int32 * app.task.answer_words)()
        self.outputs = (c_void_p * len(app.outputs))()
        self.text = ctypes.create_string_buffer(1024)
        self.loop = _Loop(app=constants, outputs=ctypes.addressof(self.outputs), runs_any_frame=1)
        self.loop.step.answer = ctypes.addressof(self.answer)
        self.pointer = ctypes.pointer(self.loop)


class Loop:
    """Threads may share `look`. `conclude` is for the one thread that follows a sequence."""

    def __init__(self, app: App, library: ctypes.CDLL | None = None) -> None:
        self._app, self._library = app, library or native.runtime_library()
        spec, task = app.preprocessing, app.task
        self._preprocessors = {
            camera: Preprocessor(spec, app.inputs[0].encoding, orientation, library)
            for camera, orientation in ((False, None), (True, app.orientation))
            if spec
        }
        self._decoding = task.decoding(app.outputs)
        self._history = (ctypes.c_uint16 * max(task.history_words(app.window), 1))()
        texts, starts = label_table(app.labels)
        self._constants = _App(
            decoding=ctypes.addressof(self._decoding),
            preprocessing=spec and ctypes.addressof(self._preprocessors[False].struct),
            commands=app.uart and app.uart.commands.encode(),
            label_text="\0".join(texts).encode(),
            label_starts=(c_uint32 * len(starts))(*starts),
            labels=len(app.labels),
            window=app.window,
        )
        self._library[f"pvc_{task.kind}_task"](ctypes.byref(self._constants.task))
        self._turn = _Turn(app, self._constants)
        self.reset()

    def preprocessor(self, camera: bool) -> Preprocessor:
        return self._preprocessors[camera]

    def reset(self) -> None:
        self._turn.loop.history = ctypes.addressof(self._history)
        self._library.pvc_loop_reset(self._turn.pointer)

    def look(
        self,
        run: Run,
        pixels: Array | None = None,
        pixel_format: str | None = None,
        camera: bool = False,
    ) -> Prediction:
        """The first half of a turn: a frame's own answer, or that of inputs which `run` holds."""
        turn, app, frame = self._turn, self._app, native.Frame()
        if pixels is not None:
            preprocessor = self._preprocessors[camera]
            pixels, frame = preprocessor.describe(pixels, pixel_format)
            written = np.empty(preprocessor.spec.shape, np.uint8)
            turn.loop.input = written.ctypes.data
        ran: list[Prediction] = []
        kept: list[Array] = []  # alive while the decoder reads them
        errors: list[BaseException] = []

        def infer() -> None:
            ran.append(run([] if pixels is None else [preprocessor.as_input(written)[None]]))
            stored = app.task.for_decoder(ran[0].outputs[: len(app.outputs)], app.outputs)
            kept.extend(map(np.ascontiguousarray, stored))
            turn.outputs[: len(kept)] = [array.ctypes.data for array in kept]

        with closing(_guarded(infer, errors)) as hook:
            if next(hook) != _HOOK_FAILED:
                turn.loop.step.frame, turn.loop.run = frame, _Hook(hook.send)
                self._library.pvc_loop_look(turn.pointer)
        if errors:
            raise errors.pop()
        return self._prediction(ran[0])

    def conclude(self, prediction: Prediction) -> Prediction:
        """The second half: smoothing, and the motors' command."""
        self._restore(prediction)
        self._turn.loop.history = ctypes.addressof(self._history)
        self._library.pvc_loop_conclude(self._turn.pointer)
        return self._prediction(prediction)

    def marks(self, prediction: Prediction) -> list[dict[str, Any]]:
        """What to draw on its frame. Each has a `kind`, and a `box`, a `text` or both."""
        self._restore(prediction)
        marks: list[dict[str, Any]] = self._read(self._library.pvc_loop_write_marks)
        return marks

    def mask(self, prediction: Prediction) -> Array | None:
        """Its class for each pixel of its frame, if it has a mask."""
        mask, frame = (
            getattr(prediction, "mask", None),
            _Step.from_buffer_copy(prediction.state).frame,
        )
        if mask is None or not frame.width:
            return mask
        return self._preprocessors[False].mask_to_frame(mask, frame)

    def _restore(self, prediction: Prediction) -> None:
        turn = self._turn
        turn.loop.step = _Step.from_buffer_copy(prediction.state)
        turn.loop.step.answer = ctypes.addressof(turn.answer)
        memoryview(turn.answer).cast("B")[:] = prediction.state[ctypes.sizeof(_Step) :]

    def _read(self, write: Callable[..., int]) -> Any:
        turn = self._turn
        while True:
            writer = _Json(ctypes.addressof(turn.text), len(turn.text), in_frame=1)
            if (length := write(turn.pointer, ctypes.byref(writer))) <= len(turn.text):
                return json.loads(ctypes.string_at(turn.text, length).decode())
            turn.text = ctypes.create_string_buffer(2 * length)

    def _prediction(self, ran: Prediction) -> Prediction:
        turn, app = self._turn, self._app
        step, track = turn.loop.step, None
        if step.track.width:
            track = self._preprocessors[False].to_frame(Box.of(step.track), step.frame)
        answer = self._read(self._library.pvc_loop_write_answer)
        return app.task.prediction_type(
            ran.outputs,
            ran.milliseconds,
            native.QUALITIES[step.status],
            track=track,
            offset=step.offset if track else None,
            instructions=ran.instructions,
            must_stop=bool(step.must_stop),
            command=chr(step.command) if app.uart and step.is_smoothed else None,
            state=bytes(step) + bytes(turn.answer),
            **app.task.members(answer, ran.outputs, app.outputs),
        )
