"""Sends the frame loop's commands to a motor controller."""

import ctypes
from collections.abc import Callable

from pvc.runtime.loop import steering_of
from pvc.tasks.prediction import Prediction

_STOP = ord("S")
_MESSAGE_BYTES = 6


class Steering:
    """`library` holds pvc_command.c."""

    def __init__(self, library: ctypes.CDLL, send: Callable[[bytes], object]) -> None:
        self._encode, self._send = library.pvc_command_encode, send

    def steer(self, prediction: Prediction) -> None:
        """For a prediction from `step` or `watch`."""
        self._command(*steering_of(prediction))

    def stop(self) -> None:
        self._command(_STOP, 0, 0)

    def _command(self, letter: int, confidence: int, offset: int) -> None:
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        self._encode(message, letter, confidence, offset)
        self._send(message.raw)
