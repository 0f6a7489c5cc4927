"""An OpenMV camera: Debian's MicroPython for Arm under QEMU, with the modules in openmv_board/."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.foreign import MICROPYTHON

BOARD_MODULES = Path(__file__).with_name("openmv_board")


def rgb565(pixels):
    """As the camera stores it, low byte first: (height, width, 2)."""
    red, green, blue = np.moveaxis(pixels.astype("<u2"), 2, 0)
    return (red >> 3 << 11 | green >> 2 << 5 | blue >> 3)[..., None].view(np.uint8)


@dataclass
class Session:
    code: int
    lines: list  # what the firmware printed, each line parsed where it is JSON
    error: str
    events: list  # what it did to the board: [name, *arguments]

    def did(self, name):
        return [event[1:] for event in self.events if event[0] == name]

    @property
    def uart(self):
        return b"".join(bytes(data) for [data] in self.did("uart"))


class Camera:
    """The build's `camera/` folder, copied to a drive."""

    def __init__(self, build, drive):
        self.drive = Path(shutil.copytree(build.folder / "camera", drive))

    def command(self, script="import main", frames=(), firmware="5.0", heap="8m", **board):
        """A frame is an array as the camera stores it, or None for a lost one."""
        names = [None if frame is None else f"{n}.raw" for n, frame in enumerate(frames)]
        for name, frame in zip(names, frames, strict=True):
            if name:
                (self.drive / name).write_bytes(frame.tobytes())
        (self.drive / "board.json").write_text(
            json.dumps({"frames": names, "firmware": firmware, **board})
        )
        (self.drive / "events").write_text("")
        start = f"import sys; sys.path.append({str(BOARD_MODULES)!r}); import board\n"
        return [*MICROPYTHON.command("cortex-a15"), "-X", f"heapsize={heap}", "-c", start + script]

    def run(self, *arguments, **options):
        command = self.command(*arguments, **options)
        done = subprocess.run(
            command,
            cwd=self.drive,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode >= 0, f"the interpreter crashed: {done.stderr}"
        printed = done.stdout.splitlines()
        lines = [json.loads(line) if line[:1] in ("{", "[") else line for line in printed]
        events = list(map(json.loads, (self.drive / "events").read_text().splitlines()))
        return Session(done.returncode, lines, done.stderr, events)
