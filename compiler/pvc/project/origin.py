"""What a build was made from, and whether that has changed since.

A build holds its inputs' names and digests but no paths, so that it is the same in any folder.
Where the inputs lie is remembered in the user's cache and, on another machine, found again
through `pvc.toml`.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pvc.common.files import write_atomically
from pvc.device.tools import cache_folder
from pvc.project.manifest import digest
from pvc.project.settings import Settings, load_settings
from pvc.tasks.labels import read_labels

Inputs = Mapping[str, Path]  # by role, such as "model"
_IN_A_MODEL_FOLDER = ("*.pb", "variables.*", "variables/variables.*", "config.json", "*.weights.h5")
_PATHS = TypeAdapter(dict[str, Path])


class Fingerprint(BaseModel, frozen=True):
    file: str
    sha256: str


@dataclass(frozen=True)
class Freshness:
    changed: tuple[Path, ...]
    not_found: tuple[str, ...]
    settings_file: Path | None


def inputs_of(settings: Settings, settings_file: Path | None) -> dict[str, Path]:
    """Every file or folder that decides a build's bytes."""
    paths = {
        "settings": settings_file,
        "model": settings.model,
        "labels": settings.labels,
        "calibration": settings.calibration,
        "board": settings.board,
    }
    if model := settings.model:
        sides = [f"{model.name}.data", f"{model.name}_data"]
        sides += ["variables"] if model.name == "saved_model.pb" else []
        paths["weights"] = next(filter(Path.exists, (model.parent / side for side in sides)), None)
    return {role: path for role, path in paths.items() if isinstance(path, Path)}


def _settings_digest(path: Path) -> str:
    """Comments, the order of keys and the keys that no build reads do not count."""
    keys = load_settings(path).model_dump(exclude={"check", "out"}, exclude_unset=True)
    return digest(json.dumps(keys, sort_keys=True, default=lambda path: path.name).encode())


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(role: str, path: Path) -> str:
    if role == "settings":
        return _settings_digest(path)
    if role == "labels":
        return digest("\n".join(read_labels(path)).encode())
    if role == "board":
        return digest(path.read_bytes())
    if not path.is_dir():
        return _file_digest(path)
    if role == "calibration":
        from pvc.data.images import list_images

        files = list_images(path)
    else:
        files = sorted(file for pattern in _IN_A_MODEL_FOLDER for file in path.glob(pattern))
    return digest("".join(map(_file_digest, files)).encode())


def _name(path: Path) -> str:
    return os.fsencode(path.absolute().name).decode(errors="replace")


def fingerprints(inputs: Inputs) -> dict[str, Fingerprint]:
    return {
        role: Fingerprint(file=_name(path), sha256=_digest(role, path))
        for role, path in inputs.items()
    }


def _note_for(folder: Path) -> Path:
    return cache_folder() / "origins" / f"{digest(bytes(folder.resolve()))[:32]}.json"


def remember(folder: Path, inputs: Inputs) -> None:
    with suppress(OSError):  # a read-only home must not fail a build
        paths = {role: str(path.absolute()) for role, path in inputs.items()}
        write_atomically(_note_for(folder), json.dumps(paths))


def _places(folder: Path, made_from: Mapping[str, Fingerprint]) -> dict[str, Path]:
    try:
        remembered = _PATHS.validate_python(json.loads(_note_for(folder).read_bytes()))
    except (OSError, ValueError):
        remembered = {}
    near = [*folder.resolve().parents, Path.cwd()]
    named: dict[str, Path] = {}
    places = {}
    for role, was in made_from.items():  # the settings come first, and name the others
        candidates = [remembered.get(role), named.get(role), *(home / was.file for home in near)]
        found = [path for path in candidates if path and _name(path) == was.file and path.exists()]
        if found:
            places[role] = found[0]
        if found and role == "settings":
            named = inputs_of(load_settings(found[0]), None)
    return places


def freshness(folder: Path, made_from: Mapping[str, Fingerprint]) -> Freshness:
    places = _places(folder, made_from)
    return Freshness(
        changed=tuple(
            p for role, p in places.items() if _digest(role, p) != made_from[role].sha256
        ),
        not_found=tuple(was.file for role, was in made_from.items() if role not in places),
        settings_file=places.get("settings"),
    )
