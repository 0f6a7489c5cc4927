"""The pytest plugin. It loads with every pytest run, so it imports little until a test needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pvc.errors import PvcError

if TYPE_CHECKING:
    from pvc.hil.rig_board import RigBoard


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pvc", "a board on a pvc rig")
    group.addoption("--pvc-build", metavar="DIR", help="The build that the board runs.")
    group.addoption(
        "--pvc-port",
        metavar="URL",
        default=os.environ.get("PVC_PORT"),
        help="The board's port, a pyserial URL, or `emulator`. Default: $PVC_PORT.",
    )
    group.addoption("--pvc-flash", action="store_true", help="Flash the board first.")
    group.addoption(
        "--pvc-real-board", action="store_true", help="A socket or terminal leads to hardware."
    )
    group.addoption("--pvc-baud", type=int, metavar="N", help="Of the serial port.")
    group.addoption("--pvc-timeout", type=float, metavar="S", help="Seconds to wait for a reply.")
    parser.addini("pvc_build", "The build that the board runs.", type="string", default="")


def _build_folder(config: pytest.Config) -> Path:
    if given := config.getoption("--pvc-build"):
        return config.invocation_params.dir / str(given)
    if not config.getini("pvc_build"):
        pytest.fail("name the build with --pvc-build, or pvc_build in pytest.ini", pytrace=False)
    return config.rootpath / str(config.getini("pvc_build"))


@pytest.fixture(scope="session")
def pvc_board(pytestconfig: pytest.Config) -> Iterator[RigBoard]:
    """The board at --pvc-port. Without one, a test fails: it is never skipped or emulated."""
    from pvc.hil.connect import connect
    from pvc.hil.rig_board import RigBoard
    from pvc.project.folder import open_build

    port = pytestconfig.getoption("--pvc-port")
    if not port:
        pytest.fail("no board: give --pvc-port PORT, or --pvc-port emulator", pytrace=False)
    keys = "flash", "baud", "timeout", "real_board"
    options = {key: pytestconfig.getoption(f"pvc_{key}") for key in keys}
    given = {key: value for key, value in options.items() if value}
    with ExitStack() as stack:
        try:
            build = open_build(_build_folder(pytestconfig))
            board = RigBoard(stack.enter_context(connect(build, port, **given)))
        except PvcError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield board
