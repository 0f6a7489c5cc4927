"""Compiles and uploads an ESP32 project through PlatformIO."""

import subprocess
import sys
from shutil import which

import click

from pvc.common.resources import require_extra
from pvc.errors import CheckFailed, Refusal
from pvc.project.folder import Build, open_build
from pvc.project.manifest import digest_of, read_manifest, require_unaltered
from pvc.project.writer import locked

ROBOT = "src/robot.cpp"
_HOW_ELSE = {
    "openmv-h7": "copy the files in its camera/ folder to the camera's USB drive, and reset it",
    "pi": "copy the folder to the Pi; its README.md has the commands",
    "host": "it runs here as it is, with `pvc run`",
}


def _platformio() -> list[str]:
    if found := which("pio") or which("platformio"):
        return [found]
    require_extra("flash", "flashing a board", "platformio")
    return [sys.executable, "-m", "platformio"]


def require_esp32(build: Build) -> None:
    if way := _HOW_ELSE.get(build.report.target):
        raise Refusal(f"{build.folder}: pvc flashes ESP32 builds; for this one, {way}")


def lacks_inputs(build: Build) -> bool:
    """Whether the firmware has no camera, and the user has yet to write what feeds the model."""
    listed = read_manifest(build.folder)
    is_unedited = listed is not None and listed.starters.get(ROBOT) == digest_of(
        build.folder / ROBOT
    )
    return build.report.preprocessing is None and is_unedited


def upload(build: Build, port: str) -> None:
    """Upload this very build: no other may replace its files while PlatformIO compiles them."""
    require_esp32(build)
    with locked(build.folder):
        require_unaltered(build.folder)
        if open_build(build.folder).report.build_id != build.report.build_id:
            raise Refusal(f"{build.folder}: another build has just replaced this one; try again")
        _run_platformio(build, port)


def _run_platformio(build: Build, port: str) -> None:
    """Its output goes to standard error. At its first use it downloads the SDK."""
    command = [*_platformio(), "run", "--target", "upload", f"--upload-port={port}"]
    with subprocess.Popen(
        command,
        cwd=build.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            click.echo(line, err=True, nl=False)
    if process.returncode:
        raise CheckFailed(
            "PlatformIO failed, as it says above. If it could not connect: tie GPIO 0 to ground "
            "(or hold BOOT), press reset, and try again; afterwards, undo that and reset once more"
        )
