"""From a build and a port's name to a rig."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pvc.errors import Refusal
from pvc.hil.emulated_port import emulated_port
from pvc.hil.link import Link
from pvc.hil.ports import BAUD, is_hardware, open_port
from pvc.hil.rig import Rig
from pvc.hil.upload import upload
from pvc.platforms.registry import platform_for
from pvc.project.folder import INT8_MODEL, Build
from pvc.runtime.signals import interrupt_on_signals

EMULATOR = "emulator"
TIMEOUT = 10.0


@contextmanager
def connect(
    build: Build,
    port: str,
    *,
    flash: bool = False,
    baud: int = BAUD,
    timeout: float = TIMEOUT,
    real_board: bool = False,
) -> Iterator[Rig]:
    """`port` is a device, a pyserial URL or "emulator". The board has yet to be greeted.

    `real_board` vouches for what is behind a socket or a pseudo-terminal. However the block ends,
    by a signal too, the board goes back to its robot.
    """
    if build.report.runtime != "c" or build.report.latency is None:
        raise Refusal(f"{build.folder}: the rig compares bytes, and needs a build with --runtime c")
    graph, emulated = build.int8_graph(), port == EMULATOR
    if graph is None:
        raise Refusal(f"{build.folder / INT8_MODEL}: it is missing: run `pvc build` again")
    if flash and emulated:
        raise Refusal("the emulator needs no flashing: it compiles the build folder itself")
    if flash:
        upload(build, port)
    with interrupt_on_signals(), ExitStack() as stack:
        url = stack.enter_context(emulated_port(build)) if emulated else port
        line = open_port(
            url, platform_for(build.report.target).serial, baud, patience=timeout if flash else 0
        )
        link = Link(stack.enter_context(line), timeout)
        rig = Rig(build, graph, link, emulated, wired=real_board or is_hardware(line))
        stack.callback(rig.release)
        yield rig
