"""Which files of a build folder pvc wrote, and what they held."""

import hashlib
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from pvc.common.files import read_text
from pvc.errors import Refusal

FILE_NAME = "pvc-manifest.json"
STAGE = ".pvc-unfinished"  # where a build gathers its files, before it moves them into place


def _stays_inside(name: str) -> str:
    path = PureWindowsPath(name)  # it splits at both kinds of slash
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError(f"{name!r} is outside the build folder")
    return name


InsidePath = Annotated[str, AfterValidator(_stays_inside)]


def digest(content: bytes) -> str:
    """Git on Windows changes the line endings of text, and that is no edit."""
    is_text = b"\0" not in content
    return hashlib.sha256(content.replace(b"\r\n", b"\n") if is_text else content).hexdigest()


def digest_of(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.is_file() else None


class Manifest(BaseModel, frozen=True):
    format: Literal[1] = 1
    generated: dict[InsidePath, str]
    starters: dict[InsidePath, str]  # files that are the user's to edit, as pvc first wrote them

    def altered(self, folder: Path) -> list[str]:
        """The generated files that were edited or removed."""
        return [name for name, was in self.generated.items() if digest_of(folder / name) != was]


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    try:
        return Manifest.model_validate_json(read_text(path))
    except ValidationError:
        raise Refusal(
            f"{path}: this list of generated files is damaged, or from a later pvc; "
            "restore it, or build into a new folder"
        ) from None


def require_finished(folder: Path) -> None:
    """The list is the last file to leave the stage."""
    if (folder / STAGE / FILE_NAME).exists():
        raise Refusal(
            f"{folder}: a build into this folder has not finished, so it holds parts of two; "
            "run `pvc build` again"
        )


def require_unaltered(folder: Path) -> None:
    """Refuse a folder whose generated files are not all those of one build."""
    require_finished(folder)
    listed = read_manifest(folder)
    if listed is None:
        raise Refusal(f"{folder}: it has no {FILE_NAME}; run `pvc build` again")
    if altered := listed.altered(folder):
        raise Refusal(
            f"{folder}: these generated files were edited or removed, or are from another build: "
            f"{', '.join(altered)}. Delete them, and run `pvc build` again"
        )
