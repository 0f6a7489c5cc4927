"""Opens serial ports the way that each board needs."""

import os
import re
import sys
import time
from contextlib import suppress

import serial
from serial import rfc2217
from serial.tools.list_ports import comports

from pvc.errors import Refusal
from pvc.platforms.base import SerialOptions

BAUD = 115_200
_READ_WAIT = 0.02
_WRITE_WAIT = 2.0


def usb_ports() -> list[str]:
    return sorted(port.device for port in comports() if port.vid)


def only_usb_port() -> str:
    ports = usb_ports()
    if len(ports) != 1:
        raise Refusal(f"name the board's port with --port; {_choice(ports)}")
    return ports[0]


def _choice(ports: list[str]) -> str:
    if ports:
        return f"the USB serial ports here are {', '.join(ports)}"
    return "there is no USB serial port here: plug the board in with a cable that carries data"


def open_port(
    url: str, options: SerialOptions, baud: int = BAUD, patience: float = 0
) -> serial.Serial:
    """A device or any pyserial URL. After flashing, a USB port may need `patience` seconds."""
    if effect := options.refused_bauds.get(baud):
        raise Refusal(f"--baud {baud} {effect}; use {BAUD}")
    deadline = time.monotonic() + patience
    while True:
        try:
            return _opened(url, options, baud)
        except (OSError, ValueError) as error:
            if time.monotonic() >= deadline:
                raise Refusal(
                    f"{url}: the port does not open ({error}). Close any serial monitor, and on "
                    f"Linux join the group `dialout`; {_choice(usb_ports())}"
                ) from None
        time.sleep(0.2)


def _opened(url: str, options: SerialOptions, baud: int) -> serial.Serial:
    port = serial.serial_for_url(url, baud, do_not_open=True, timeout=_READ_WAIT, exclusive=True)
    if not url.startswith("rfc2217://"):  # it has a time limit of its own, and refuses this one
        port.write_timeout = _WRITE_WAIT
    # Adapters wire RTS to the board's reset. Linux and macOS raise both lines on opening, and many
    # boards reset while RTS is up and DTR is down, so RTS falls first. Windows sets both at once.
    port.dtr, port.rts = options.dtr or sys.platform != "win32", False
    port.open()
    with suppress(OSError):  # a pseudo-terminal has neither line
        port.dtr = options.dtr
    return port


def is_hardware(port: serial.Serial) -> bool:
    """A serial device, here or behind RFC 2217. Emulators offer sockets and pseudo-terminals."""
    if isinstance(port, rfc2217.Serial):
        return True
    is_terminal = re.fullmatch(r"/dev/(pts/|ttys)[0-9]+", os.path.realpath(str(port.port)))
    return isinstance(port, serial.Serial) and not is_terminal


def read_some(port: serial.Serial) -> bytes:
    """What has come, after a short wait if nothing has."""
    return port.read(max(port.in_waiting, 1))
