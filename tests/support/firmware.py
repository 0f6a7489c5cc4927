"""An ESP32 project's own firmware as a program for this computer, over tests/firmware/sdk/.

Only the model differs from what a board gets: it is the portable C, in place of the assembly.
"""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pvc.backend.core import load_core
from pvc.build.pipeline import build
from pvc.device.tools import cached, call, write_files
from support import projects

SDK = Path(__file__).parents[1] / "firmware" / "sdk"
_HEADERS = """Arduino.h esp_camera.h esp_heap_caps.h esp_log.h esp_timer.h sdkconfig.h driver/gpio.h
    driver/ledc.h driver/uart.h driver/uart_vfs.h freertos/FreeRTOS.h freertos/queue.h
    freertos/semphr.h freertos/task.h"""
_TSAN_OPTIONS = "halt_on_error=1:atexit_sleep_ms=0"
WARNINGS = ("-Wall", "-Wextra", "-Werror")
ADDRESSES = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
THREADS = ("-fsanitize=thread",)
_ROBOT = """
#include <stdio.h>
#include "pvc_robot.h"
#include "sdk.h"
bool frame_is_lent();
void robot_start() {}
void robot_step(const pvc_result &result) {
    note("robot", "[%d, %d]", result.status, (int)result.smoothed_index);
    if (result.status == PVC_OK) note("lent", "%d", frame_is_lent());
    if (!result.image) return;
    FILE *file = fopen("image.bmp", "wb");
    pvc_write_bmp(*result.image, [](const uint8_t *bytes, size_t count, void *to) {
        return fwrite(bytes, 1, count, (FILE *)to) == count;
    }, file);
    note("saved", "[%ld, %zu]", ftell(file), pvc_bmp_bytes(*result.image));
    fclose(file);
}
"""


def sdk_files():
    return {
        **dict.fromkeys(_HEADERS.split(), '#include "sdk.h"\n'),
        **{path.name: path.read_text() for path in SDK.iterdir()},
    }


def portable_build(model, out, **keys):
    with patch("pvc.project.boards.load_core", return_value=load_core("host")):
        return build(model, target="esp32", out=out, **keys)


def _object(source, includes, flags):
    """Cached by its text after preprocessing, since most files are the same in every test."""
    compiler = ["g++", "-std=gnu++11"] if source.suffix != ".c" else ["gcc", "-std=gnu99"]
    compiler += ["-x", "c" if source.suffix == ".c" else "c++", "-O1", *WARNINGS, *flags]
    recipe = [compiler, call(*compiler, *includes, "-E", "-P", source)]

    def make(work):
        call(*compiler, *includes, "-c", source, "-o", work / "object")
        return work / "object"

    return cached(".o", recipe, make)


def compile_program(folder, sources, flags=(), link_flags=()):
    """`folder` gets the SDK and the program."""
    write_files(folder, sdk_files())
    includes = [f"-I{path}" for path in dict.fromkeys([folder, *(s.parent for s in sources)])]
    sdk = [folder / path.name for path in SDK.glob("*.cpp")]
    objects = [_object(source, includes, flags) for source in (*sources, *sdk)]
    call("g++", *flags, *link_flags, *objects, "-pthread", "-o", folder / "program")
    return folder / "program"


def rgb565(rgb):
    """As the camera's driver gives it."""
    red, green, blue = np.moveaxis(rgb.astype(np.uint16), -1, 0)
    words = red >> 3 << 11 | green >> 2 << 5 | blue >> 3
    return words.astype(">u2")[..., None].view(np.uint8)


@dataclass
class Output:
    boot: dict
    lines: list[dict]
    notes: dict[str, list]  # what the SDK saw

    def column(self, key):
        return [line.get(key) for line in self.lines]


def own_folder(built):
    return built.folder / ("main" if built.board.platform == "esp-idf" else "src")


class Firmware:
    def __init__(self, built, flags=(), program=None):
        self.build, self.folder = built, built.folder.parent / f"{built.folder.name}-run"
        sources = sorted([*own_folder(built).glob("*.c*"), *built.folder.glob("*/*/src/*.c")])
        link_flags = re.findall(r"-Wl,\S+", (built.folder / "platformio.ini").read_text())
        self.program = program or compile_program(self.folder, sources, flags, link_flags)

    def start(self, script=(), **environment):
        """`script` has the camera's frames, and the words that tests/firmware/sdk/sdk.cpp knows."""
        words = [step if isinstance(step, str) else f"{n}.raw" for n, step in enumerate(script)]
        write_files(self.folder, {"script": " ".join(words)})
        for word, step in zip(words, script, strict=True):
            if not isinstance(step, str):
                (self.folder / word).write_bytes(step.tobytes())
        settings = {key.upper(): str(value) for key, value in environment.items()}
        with (self.folder / "notes").open("wb") as notes:
            return subprocess.Popen(
                # Old sanitizers cannot start under a new kernel's address randomisation.
                ["setarch", "-R", self.program],
                cwd=self.folder,
                env=os.environ | settings | {"SCRIPT": "script", "TSAN_OPTIONS": _TSAN_OPTIONS},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=notes,
            )

    def notes(self):
        notes = defaultdict(list)
        for line in (self.folder / "notes").read_text().splitlines():
            [(what, value)] = json.loads(line).items()
            notes[what].append(value)
        return notes

    def run(self, script=(), **environment):
        with self.start(script, **environment) as process:
            try:
                printed, _ = process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode == 0, (self.folder / "notes").read_text()[-3000:]
        boot, *lines = map(json.loads, filter(None, printed.split(b"\n")))
        return Output(boot, lines, self.notes())


def watched_firmware(built):
    """On two cores and sanitized, with a robot that notes each result and saves each frame."""
    (own_folder(built) / "robot.cpp").write_text(_ROBOT)
    return Firmware(built, [*ADDRESSES, "-DPVC_CORES=2"])


def light_project(folder, **keys):
    """The model of `support.projects`, which tells how light a frame is."""
    model = projects.save(projects.int8_graph(projects.float_graph()), folder / "light.tflite")
    return {"model": model, "pixel_range": "0:1", "labels": list(projects.HOSTILE), **keys}


def light_frame(level, seed=0):
    noise = np.random.default_rng(seed).integers(-40, 40, (96, 96, 3))
    return rgb565(level + noise)


def copy_of(built, folder):
    return replace(built, folder=shutil.copytree(built.folder, folder / "copy"))


def change_a_weight(built):
    """Flips a bit of one byte in the middle of the weights."""
    [path] = built.folder.glob("**/*_weights.c")
    text = path.read_text()
    digit = re.compile(r"\\[0-7]{3}").search(text, len(text) // 2).end() - 1
    path.write_text(f"{text[:digit]}{int(text[digit]) ^ 1}{text[digit + 1 :]}")


def change_an_output(built):
    """Makes the code of the model `light` flip a bit of its third output, on any core."""
    [path] = built.folder.glob("**/light_vision.c")
    flip = "{ static uint8_t copy[3]; __builtin_memcpy(copy, light_output(blocks, 0), 3); "
    text = path.read_text().replace(
        "return (uint8_t *)light_output", f"{flip}copy[2] ^= 1; return copy; }} //"
    )
    path.write_text(text)
