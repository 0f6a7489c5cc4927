"""What works on this computer. Each part is tried by the code that the commands use."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from pvc.common.resources import require_extra
from pvc.device.toolchain import toolchain_for
from pvc.device.tools import cache_folder
from pvc.errors import Refusal
from pvc.platforms.registry import PLATFORMS, all_boards, is_default
from pvc.vision.native import runtime_library

_EXTRAS = {
    "pvc flash": ("flash", *(name for one in PLATFORMS for name in one.upload_modules)),
    "SavedModel": ("keras", "tensorflow"),
    "pvc train": ("train", "tensorflow", "keras", "matplotlib", "sklearn"),
    "pvc pipe annotate": ("pipe", "flask"),
    "pvc station": ("station", "amqtt", "cryptography", "flask", "sqlalchemy"),
    "pvc robot": ("robot", "paho"),
}


@dataclass(frozen=True)
class Part:
    name: str
    works: bool
    required: bool
    detail: str

    @property
    def state(self) -> str:
        return "ok" if self.works else "BROKEN" if self.required else "missing"


def _tried(name: str, attempt: Callable[[], str | None], required: bool = False) -> Part:
    try:
        return Part(name, True, required, attempt() or "")
    except (Refusal, OSError) as error:
        return Part(name, False, required, str(error))


def _versions() -> str:
    return f"pvc {version('pvc-compiler')}, Python {platform.python_version()}, {platform.system()}"


def _compiler() -> str:
    runtime_library()
    return f"zig {version('ziglang')} compiles C into {cache_folder()}"


def _serial_ports() -> str:
    from pvc.hil.ports import usb_ports

    if ports := usb_ports():
        return ", ".join(ports)
    raise Refusal("no USB serial port: plug a board in with a cable that carries data")


def examine() -> list[Part]:
    return [
        _tried("pvc build", _versions, required=True),
        _tried("pvc run", _compiler, required=True),
        *(
            _tried(name, partial(require_extra, extra, "it", *modules))
            for name, (extra, *modules) in _EXTRAS.items()
        ),
        *(
            _tried(f"--emulate {board.target}", toolchain.require_tools)
            for board in filter(is_default, all_boards())
            if (toolchain := toolchain_for(board.core))
        ),
        _tried("a board", _serial_ports),
    ]
