"""Compiles a project's C for a board, where the board gets machine code and not sources."""

from pathlib import Path

from pvc.device import zig
from pvc.device.tools import Files, Words, source_names
from pvc.platforms.commands import command_files
from pvc.vision.sources import RIG, loop_files, runtime_files


def objects_of(
    work: Path, files: Files, support: Files, flags: Words, target: Words
) -> list[str | Path]:
    """`flags` are for the model's own files. The runtime and the `support` come from the cache."""
    runtime = loop_files() | runtime_files(*RIG) | command_files()
    shared = {name: text for name, text in runtime.items() if name in files} | dict(support)
    compiled = source_names(shared)
    own = {name: text for name, text in files.items() if name not in compiled}
    return [*zig.compile_objects(work, own, [*flags, *target]), zig.prebuilt(shared, target)]
