"""Compiles and uploads a project through PlatformIO or ESP-IDF's idf.py."""

import os
import subprocess
import sys
from pathlib import Path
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


def with_platformio(build: Build, port: str) -> None:
    """At its first use it downloads the SDK."""
    _run(
        "PlatformIO", [*_platformio(), "run", "--target", "upload", f"--upload-port={port}"], build
    )


def with_esp_idf(build: Build, port: str) -> None:
    """Through idf.py where ESP-IDF's export script has been run, and else through PlatformIO."""
    sdk, environment = os.getenv("IDF_PATH"), os.getenv("IDF_PYTHON_ENV_PATH")
    if not (sdk and environment):
        with_platformio(build, port)
        return
    python = Path(environment, "Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    _run("idf.py", [str(python), str(Path(sdk, "tools/idf.py")), "--port", port, "flash"], build)


def _run(tool: str, command: list[str], build: Build) -> None:
    """Its output goes to standard error."""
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
            f"{tool} failed, as it says above. If it could not connect: tie GPIO 0 to ground "
            "(or hold BOOT), press reset, and try again; afterwards, undo that and reset once more"
        )
