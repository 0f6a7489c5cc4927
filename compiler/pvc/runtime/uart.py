"""Opens a serial port, and finds the UART on a Raspberry Pi's GPIO 14 and 15."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pvc.errors import Refusal

GPIO = "gpio"
_CHIP_NAMES = Path("/proc/device-tree/compatible")


def gpio_device() -> str:
    """On a Pi 5, /dev/serial0 is the debug header."""
    with suppress(OSError):
        if b"bcm2712" in _CHIP_NAMES.read_bytes():
            return "/dev/ttyAMA0"
    return "/dev/serial0"


def open_port(url: str, baud: int) -> Any:
    """`url` is a device, a pyserial URL, or `GPIO`."""
    try:
        import serial
    except ImportError:
        raise Refusal("serial ports need pyserial: run `sudo apt install python3-serial`") from None
    device = gpio_device() if url == GPIO else url
    if url == GPIO and not Path(device).exists():
        raise Refusal(
            f"{device}: the UART on GPIO 14 is off: in `sudo raspi-config`, choose Interface "
            "Options and Serial Port, answer No to the login shell and Yes to the port, and reboot"
        )
    return serial.serial_for_url(device, baud)
