"""A build's own rig code and model under QEMU, behind a pseudo-terminal."""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pvc.common.templating import render
from pvc.device.toolchain import toolchain_for
from pvc.device.tools import Files
from pvc.device.zig import host_library
from pvc.errors import Refusal
from pvc.project.folder import Build

_POLL_SECONDS = 0.05
_ATOMIC_BYTES = 512  # a pipe that is ready takes this many without blocking
# The host target has no chip to emulate, so a process of its own serves its library.
_SERVE_LIBRARY = "import sys; from pvc.hil.emulated_port import serve_library as s; s(sys.argv[1])"


def rig_files(build: Build) -> Files:
    """The sources as they lie in the build folder, with a `main` that serves the rig."""
    report, code = build.report, build.model_code()
    folder = (build.folder / str(report.header)).parent
    names = f"{report.name}_vision.c", "pvc_model.c", "pvc_rig.c"
    return {
        **code.files,
        **{name: (folder / name).read_text(encoding="utf-8") for name in names},
        "pvc_rig_main.c": render("hil/main.c.j2", name=report.name, blocks=report.ram.blocks),
    }


def serve_library(path: str) -> None:
    import ctypes

    ctypes.CDLL(path).main()


def _command(build: Build) -> Sequence[str | Path]:
    files, flags = rig_files(build), build.report.cflags
    if toolchain := toolchain_for(build.board.core):
        return toolchain.command(toolchain.build(files, flags))
    return [sys.executable, "-c", _SERVE_LIBRARY, host_library(files, flags)]


def _relay(source: int, destination: int, stop: threading.Event) -> None:
    with suppress(OSError):
        data = b""
        while not stop.is_set():
            if not data and select.select([source], [], [], _POLL_SECONDS)[0]:
                data = os.read(source, _ATOMIC_BYTES)
                if not data:
                    return
            if data and select.select([], [destination], [], _POLL_SECONDS)[1]:
                data = data[os.write(destination, data) :]


@contextmanager
def behind_terminal(process: subprocess.Popen[bytes]) -> Iterator[str]:
    """Gives the path of a serial device that leads to a process's pipes. It ends the process."""
    import tty

    assert process.stdin and process.stdout
    near, far = os.openpty()
    tty.setraw(far)
    os.set_blocking(near, False)
    stop = threading.Event()
    ways = (near, process.stdin.fileno()), (process.stdout.fileno(), near)
    relays = [threading.Thread(target=_relay, args=(*way, stop), daemon=True) for way in ways]
    with process:
        try:
            for relay in relays:
                relay.start()
            yield os.ttyname(far)
        finally:
            stop.set()
            process.kill()
            for relay in relays:
                relay.join()
            os.close(near)
            os.close(far)


@contextmanager
def emulated_port(build: Build) -> Iterator[str]:
    if sys.platform == "win32":
        raise Refusal("--port emulator needs Linux or macOS: on Windows, run it inside WSL")
    process = subprocess.Popen(_command(build), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with behind_terminal(process) as port:
        yield port
