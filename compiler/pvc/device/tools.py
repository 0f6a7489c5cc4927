"""Calls other programs, and keeps what they make in a cache that processes can share."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import platformdirs

from pvc.errors import Refusal
from pvc.files import blaming
from pvc.resources import TEMPLATES

Files = Mapping[str, str]  # text by relative path
Words = Sequence[str | Path]

SUPPORT = TEMPLATES / "device"
CACHE_BYTES, CACHE_FILES = 512 << 20, 1000


def call(*command: str | Path, cwd: Path | None = None, text: str | None = None) -> str:
    """Run a compiler or a linker, and give its output."""
    done = subprocess.run(
        command,
        input=text or "",
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise Refusal(f"{Path(command[0]).name} failed:\n{done.stderr[:4000].rstrip()}")
    return done.stdout


def support_files(*names: str) -> dict[str, str]:
    return {name: (SUPPORT / name).read_text(encoding="utf-8") for name in names}


def write_files(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with blaming(folder / name):
            (folder / name).write_bytes(text.encode())


def source_names(files: Files) -> list[str]:
    return [name for name in files if name.endswith((".c", ".S"))]


def include_flags(files: Files) -> list[str]:
    return sorted({f"-I{Path(name).parent.as_posix()}" for name in files})


def compile_each(
    folder: Path, files: Files, compile_one: Callable[[str, str], object]
) -> list[str]:
    """Write files into a folder, and turn the sources among them into objects, side by side."""
    write_files(folder, files)
    sources = source_names(files)
    objects = [f"{name}.o" for name in sources]
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_one, sources, objects))
    return objects


def cache_folder() -> Path:
    return Path(os.environ.get("PVC_CACHE") or platformdirs.user_cache_dir("pvc")).absolute()


def cached(suffix: str, recipe: Iterable[object], make: Callable[[Path], Path]) -> Path:
    """The file that `make` writes in the empty folder that it is given, made once for a recipe."""
    folder = cache_folder() / "compiled"
    path = folder / (hashlib.sha256(ascii(list(recipe)).encode()).hexdigest()[:32] + suffix)
    if path.exists():
        with suppress(OSError):
            path.touch()
        return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(dir=folder))
    except OSError as error:
        raise Refusal(f"{folder}: {error.strerror}: set PVC_CACHE to a writable folder") from None
    try:
        made = make(work)
        _evict(folder)
        try:
            made.replace(path)
        except PermissionError:  # on Windows, when another process has made and loaded it
            if not path.exists():
                raise
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return path


def _evict(folder: Path) -> None:
    """Drop the files that have gone unused the longest, until the rest fit."""
    with suppress(OSError):  # another process is at the same job
        files = [(entry.stat(), entry) for entry in folder.iterdir() if entry.is_file()]
        kept = 0
        for rank, (status, entry) in enumerate(sorted(files, key=lambda pair: -pair[0].st_mtime)):
            kept += status.st_size
            if kept > CACHE_BYTES or rank >= CACHE_FILES:
                entry.unlink()
