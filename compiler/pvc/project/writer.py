"""Brings a build folder up to date, wholly or not at all, and loses none of the user's work."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pvc.common.files import as_bytes, blaming, write_atomically
from pvc.errors import Refusal
from pvc.project import manifest
from pvc.project.manifest import STAGE, Manifest, digest, digest_of, read_manifest

Files = Mapping[str, str | bytes]
_LOCK = ".pvc-lock"
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Changes:
    written: tuple[str, ...]
    removed: tuple[str, ...]
    unchanged: int

    def __str__(self) -> str:
        counts = {
            "written": len(self.written),
            "unchanged": self.unchanged,
            "removed": len(self.removed),
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def _written_by_pvc(folder: Path) -> dict[str, set[str]]:
    """What pvc may have left in each file. A build that was killed left its list in the stage."""
    known: dict[str, set[str]] = {}
    for listed in filter(None, map(read_manifest, (folder, folder / STAGE))):
        for name, was in (listed.generated | listed.starters).items():
            known.setdefault(name, set()).add(was)
    return known


def _refuse_to_overwrite(folder: Path, names: list[str], known: Mapping[str, set[str]]) -> None:
    lines = [
        f"{folder / name}: this generated file was edited; move your changes out of it and "
        "delete it, or build into another folder with --out"
        if name in known
        else f"{folder / name}: pvc did not write this, and will not replace it; "
        "move it, or build into another folder with --out"
        for name in names
    ]
    if lines:
        raise Refusal("\n".join(lines))


def _make_folders(path: Path, undo: ExitStack) -> None:
    for missing in reversed([p for p in (path, *path.parents) if not p.exists()]):
        undo.callback(_remove_if_empty, missing)
        missing.mkdir(exist_ok=True)


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _move(source: Path, destination: Path, undo: ExitStack) -> None:
    """The way back is noted first, so that Ctrl-C between the two steps loses nothing."""

    def move_back() -> None:
        if not source.exists():
            destination.replace(source)

    undo.callback(move_back)
    source.replace(destination)


def _commit(folder: Path, contents: Mapping[str, bytes], removed: list[str]) -> None:
    """Write all to a stage, where a full disk does no harm; then only rename."""
    stage = folder / STAGE
    with ExitStack() as undo:
        undo.callback(shutil.rmtree, stage, ignore_errors=True)
        for name, content in contents.items():
            with blaming(folder / name):
                write_atomically(stage / name, content)
        for index, name in enumerate([*removed, *contents]):
            if (folder / name).is_file():
                _move(folder / name, stage / f".earlier-{index}", undo)
            if name in contents:
                _make_folders((folder / name).parent, undo)
                _move(stage / name, folder / name, undo)
        undo.pop_all()
    for name in removed:
        for parent in Path(name).parents[:-1]:
            _remove_if_empty(folder / parent)


def require_folder(folder: Path) -> None:
    if files := [path for path in (folder, *folder.parents) if path.is_file()]:
        raise Refusal(f"{files[0]}: this is a file; --out names a folder")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep every other build and upload out of a folder."""
    try:
        held = FileLock(folder / _LOCK).acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise Refusal(
            f"{folder}: another pvc is building or flashing in this folder; let it finish first"
        ) from None
    with held:
        yield


def write_folder(folder: Path, generated: Files, starters: Files) -> Changes:
    """Write what changed. `starters` are the user's to edit: once edited, they are left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        return _update(folder, generated, starters)


def _update(folder: Path, generated: Files, starters: Files) -> Changes:
    wanted = {name: as_bytes(content) for name, content in {**starters, **generated}.items()}
    digests = {name: digest(content) for name, content in sorted(wanted.items())}
    listed = Manifest(
        generated={name: was for name, was in digests.items() if name in generated},
        starters={name: was for name, was in digests.items() if name not in generated},
    )
    known = _written_by_pvc(folder)
    found = {name: digest_of(folder / name) for name in (*wanted, *known)}
    untouched = {name for name, was in known.items() if found[name] in was}
    differing = [name for name in digests if found[name] != digests[name]]
    users = [name for name in differing if (folder / name).exists() and name not in untouched]
    _refuse_to_overwrite(folder, [name for name in users if name in generated], known)

    contents = {name: wanted[name] for name in differing if name not in users}
    removed = sorted(untouched - wanted.keys())
    changes = Changes(tuple(contents), tuple(removed), len(wanted) - len(contents))
    if contents or removed or listed != read_manifest(folder):
        contents[manifest.FILE_NAME] = as_bytes(listed.model_dump_json(indent=2) + "\n")
        _commit(folder, contents, removed)
    shutil.rmtree(folder / STAGE, ignore_errors=True)
    return changes
