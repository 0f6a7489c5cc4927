"""Runs a small C program on any core."""

import subprocess


def run_program(core, files, sent=b"", flags=()):
    """What it writes, given what it reads. It must compile without a warning, and exit with 0."""
    program = core.build(files, ["-Wall", "-Wextra", "-Werror", *flags])
    done = subprocess.run(
        [*core.emulator, program], input=sent, capture_output=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout
