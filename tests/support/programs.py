"""Runs a small C program on any toolchain."""

import subprocess


def run_program(toolchain, files, sent=b"", flags=()):
    """What it writes, given what it reads. It must compile without a warning, and exit with 0."""
    program = toolchain.build(files, ["-Wall", "-Wextra", "-Werror", *flags])
    done = subprocess.run(
        toolchain.command(program), input=sent, capture_output=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout
