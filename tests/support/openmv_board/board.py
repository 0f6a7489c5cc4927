"""Stands in for OpenMV's modules inside MicroPython, and refuses what each firmware refuses.

It follows modules/py_csi.c, py_csi_ng.c, py_image.c and py_omv.c of OpenMV 4.6.20, 4.8.1 and 5.0.0.
"""

import json
import select
import sys

with open("board.json") as file:  # noqa: PTH123
    SETUP = json.load(file)
FIRMWARE = SETUP["firmware"]
GRAYSCALE, RGB565, JPEG = 0x08020001, 0x0C030002, 0x06060000
SIZES = {"QQQVGA": (80, 60), "QQVGA": (160, 120), "QVGA": (320, 240), "VGA": (640, 480)}
UNDETECTED = "Failed to detect the image sensor or image sensor is detached."


def note(*event):
    with open("events", "a") as log:  # noqa: PTH123
        log.write(json.dumps(event) + "\n")


class Module:
    def __init__(self, name, **members):
        for key, value in members.items():
            setattr(self, key, value)
        sys.modules[name] = self


class Image(bytearray):
    def describe(self, size, pixformat):
        self.size, self.pixformat = size, pixformat
        return self

    def width(self):
        return self.size[0]

    def height(self):
        return self.size[1]

    def format(self):
        return self.pixformat

    def draw_rectangle(self, box, *, color=None, thickness=1, fill=False):
        assert len(box) == 4 and all(type(number) is int for number in box)
        if not fill:
            note("rectangle", box)

    def draw_string(self, *arguments, color=None, scale=1):
        if FIRMWARE == "5.0":
            (x, y), text = arguments
        elif type(arguments[0]) is tuple:
            raise ValueError("requested length 3 but object has length 2")
        else:
            x, y, text = arguments
        assert type(x) is type(y) is int and type(text) is str and scale > 0
        note("text", text)


class Sensor:
    frames = iter(SETUP["frames"])
    img = None

    def __init__(self):
        if SETUP.get("no_camera"):
            raise RuntimeError(UNDETECTED)
        note("camera made")

    def reset(self):
        note("reset")
        self.format = self.size = None

    def pixformat(self, pixformat):
        self.format = pixformat

    def framesize(self, name):
        note("framesize", name)
        self.size = SIZES[name]

    def auto_exposure(self, enable, *, exposure_us=-1):
        note("exposure", enable, exposure_us)

    def snapshot(self):
        try:
            name = next(Sensor.frames)
        except StopIteration:
            if not SETUP.get("endless"):
                sys.exit()
            name = SETUP["frames"][-1]
        if name is None:
            raise RuntimeError("Frame capture has timed out.")
        size = self.size[0] * self.size[1] * (1 if self.format == GRAYSCALE else 2)
        Sensor.img = Sensor.img or Image(size)
        with open(name, "rb") as frame:  # noqa: PTH123
            assert frame.readinto(Sensor.img) == size and not frame.read(1)
        return Sensor.img.describe(self.size, self.format)


class Led:
    def __init__(self, name):
        assert name in ("LED_RED", "LED_GREEN", "LED_BLUE")
        self.on = lambda: note("led", name, True)
        self.off = lambda: note("led", name, False)


class Uart:
    def __init__(self, port, baudrate, *, timeout=0):
        note("uart opened", port, baudrate)

    def write(self, data):
        note("uart", list(data))


class UsbPort:
    """Standard input and output."""

    def __init__(self):
        self.poll = select.poll()
        if SETUP.get("usb"):
            self.poll.register(sys.stdin, select.POLLIN)

    def any(self):
        return bool(self.poll.poll(0))

    def read(self, count):
        data = b""
        while len(data) < count and self.any():
            data += sys.stdin.buffer.read(1)
        return data or None

    def write(self, data):
        return sys.stdout.buffer.write(data)


constants = {name: name for name in SIZES}
constants.update(GRAYSCALE=GRAYSCALE, RGB565=RGB565)
if FIRMWARE == "4.6":
    sensor = Sensor()
    setters = {
        "set_" + key: getattr(sensor, key) for key in ("pixformat", "framesize", "auto_exposure")
    }
    setters.update(constants)
    sys.modules["csi"] = Module("sensor", reset=sensor.reset, snapshot=sensor.snapshot, **setters)
else:
    Module("csi", CSI=Sensor, **constants)
Module("image", Image=Image, GRAYSCALE=GRAYSCALE, RGB565=RGB565, JPEG=JPEG)
Module("machine", LED=Led, UART=Uart)
if not SETUP.get("rt1062"):
    Module("pyb", USB_VCP=UsbPort)
Module("omv", debug_mode=lambda: False)
