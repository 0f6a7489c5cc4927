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

from pvc.common.files import blaming
from pvc.errors import Refusal

Files = Mapping[str, str]  # text by relative path
Words = Sequence[str | Path]

SUPPORT = Path(__file__).parent / "templates"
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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def digest_of_files(*paths: Path) -> str:
    """For a recipe: it changes with any of these files, or any file in these folders."""
    found = (file for path in paths for file in (path, *sorted(path.rglob("*"))))
    files = (file for file in found if file.is_file() and "__pycache__" not in file.parts)
    return _digest(ascii([(file.name, _digest(file.read_bytes())) for file in files]).encode())


def cached(suffix: str, recipe: Iterable[object], make: Callable[[Path], Path]) -> Path:
    """The file that `make` writes in the empty folder that it is given, made once for a recipe.

    Its name holds the digest of its content too, so one that was damaged is made again.
    """
    folder, key = cache_folder() / "compiled", _digest(ascii(list(recipe)).encode())

    def place_of(file: Path) -> Path:
        return folder / f"{key}-{_digest(file.read_bytes())}{suffix}"

    for path in sorted(folder.glob(f"{key}-*{suffix}")):
        with suppress(OSError):  # another process has evicted it
            if path == place_of(path):
                with suppress(OSError):  # the cache may be read-only
                    path.touch()
                return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(dir=folder))
    except OSError as error:
        raise Refusal(f"{folder}: {error.strerror}: set PVC_CACHE to a writable folder") from None
    try:
        made = make(work)
        path = place_of(made)
        _evict(folder)
        try:
            made.replace(path)
        except PermissionError:  # on Windows, when another process has made and loaded it
            if not path.exists() or path != place_of(path):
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
