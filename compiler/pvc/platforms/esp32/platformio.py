"""Compiles and uploads a project through PlatformIO."""

import subprocess
import sys
from shutil import which

import click

from pvc.common.resources import require_extra
from pvc.errors import CheckFailed
from pvc.project.folder import Build


def _platformio() -> list[str]:
    if found := which("pio") or which("platformio"):
        return [found]
    require_extra("flash", "flashing a board", "platformio")
    return [sys.executable, "-m", "platformio"]


def upload(build: Build, port: str) -> None:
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
