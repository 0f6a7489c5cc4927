"""The servo controller's C parser, for tests to hand a firmware's bytes to."""

import ctypes
from functools import cache

from pvc.device.zig import load_library
from pvc.platforms.commands import command_files


class _Command(ctypes.Structure):
    _fields_ = (
        ("command", ctypes.c_char),
        ("confidence", ctypes.c_uint8),
        ("offset", ctypes.c_int8),
    )


@cache
def _library():
    library = load_library(command_files(), ["-Wall", "-Wextra", "-Werror"])
    library.pvc_command_current.restype = _Command
    return library


def encode(command, confidence, offset):
    message = ctypes.create_string_buffer(6)
    _library().pvc_command_encode(message, ord(command), confidence, offset)
    return message.raw


class Controller:
    """A command is its letter, its confidence and its offset."""

    def __init__(self, patience_ms=250):
        self._parser = (ctypes.c_uint32 * 16)()
        _library().pvc_command_start(self._parser, patience_ms)

    def feed(self, data, now_ms):
        """The command after each sound message."""
        feed, now = _library().pvc_command_feed, ctypes.c_uint32(now_ms)
        return [self.current(now_ms) for byte in data if feed(self._parser, byte, now)]

    def current(self, now_ms):
        found = _library().pvc_command_current(self._parser, ctypes.c_uint32(now_ms))
        return found.command.decode(), found.confidence, found.offset
