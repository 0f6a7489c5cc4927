"""Turns predictions into commands for a motor controller, as the microcontrollers do."""

import ctypes
from collections.abc import Callable

from pvc.runtime.app import App
from pvc.runtime.prediction import UNKNOWN, Prediction

_STOP = "S"
_MESSAGE_BYTES = 6


class Steering:
    """`letters` has a command for each label, and `library` holds pvc_command.c."""

    def __init__(
        self,
        library: ctypes.CDLL,
        description: App,
        letters: str,
        send: Callable[[bytes], object],
    ) -> None:
        self._encode, self._send = library.pvc_command_encode, send
        self._letters = {UNKNOWN: _STOP} | dict(zip(description.labels, letters, strict=True))
        spec = description.preprocessing
        self._needs_track = spec is not None and spec.binarize != "off"

    def steer(self, prediction: Prediction) -> str:
        """Send the smoothed answer's command, or stop at once if the frame shows no track."""
        sees = prediction.quality == "usable" and (prediction.track or not self._needs_track)
        letter = self._letters[prediction.smoothed or UNKNOWN] if sees else _STOP
        self._command(letter, round(100 * (prediction.confidence or 0)), prediction.offset or 0)
        return letter

    def stop(self) -> None:
        self._command(_STOP, 0, 0)

    def _command(self, letter: str, confidence: int, offset: int) -> None:
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        self._encode(message, ord(letter), confidence, offset)
        self._send(message.raw)
