"""Lets a program stop its motors, whichever signal ends it."""

import _thread
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# Each of these ends or freezes a process by default. SIGKILL and SIGSTOP cannot be caught, and
# no Python code can run after a crash such as SIGSEGV.
_NAMES = (
    "INT TERM HUP QUIT ABRT USR1 USR2 ALRM VTALRM PROF XCPU POLL PWR STKFLT BREAK TSTP TTIN TTOU"
)
_SIGNALS = [
    *(number for name in _NAMES.split() if (number := getattr(signal, f"SIG{name}", None))),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
]
_CLEAN_UP_SECONDS = 5  # a dropped link sends SIGHUP twice, and people press Ctrl-C twice


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """In this block, each signal that would end or suspend the process acts as Ctrl-C does.

    It raises KeyboardInterrupt, so `finally` clauses and `with` blocks inside this one run, and
    further signals do not cut them short. Losing the terminal or the output's pipe does the same.
    A signal that the program handles or ignores (as under nohup) is left alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # Python gives signals to the main thread alone
        return
    quiet_until = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _SIGNALS:
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.enter_context(redirect_stdout(cast(TextIO, _Output(sys.stdout))))
        stack.enter_context(redirect_stderr(cast(TextIO, _Output(sys.stderr))))
        yield


class _Output:
    """A stream whose loss raises nothing in `print`, which may stand just before a motor's stop."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, operation: Callable[[], object]) -> None:
        try:
            operation()
        except OSError:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
            _thread.interrupt_main(signal.SIGTERM)
