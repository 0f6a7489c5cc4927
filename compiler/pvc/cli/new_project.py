"""A project's first `pvc.toml`."""

from pathlib import Path
from typing import Any

import tomlkit

from pvc.common.files import write_atomically
from pvc.common.resources import TEMPLATES
from pvc.errors import Refusal
from pvc.formats.identify import identify
from pvc.formats.load import naming
from pvc.platforms.registry import choose_board
from pvc.project.settings import FILE_NAME, Settings

_MODEL_SUFFIXES = (".tflite", ".onnx", ".keras", ".h5")


def _only_model(folder: Path) -> Path | None:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    models = [path for path in files if path.suffix.lower() in _MODEL_SUFFIXES]
    if len(models) > 1:
        names = ", ".join(model.name for model in models[:8])
        raise Refusal(f"there are {len(models)} models here, such as {names}; name one")
    return models[0] if models else None


def start_project(model: Path | str | None = None, **keys: Any) -> Settings:
    """What `pvc init` does: write `pvc.toml` here, with other common keys as comments."""
    path = Path(FILE_NAME)
    if path.exists():
        raise Refusal(f"{path} exists already; edit it, or move it away")
    settings = Settings().with_flags(model=model or _only_model(path.parent), **keys)
    choose_board(settings.target, settings.board)
    if settings.model:
        with naming(settings.model):
            identify(settings.model)
        if not settings.labels and (labels := settings.model.with_name("labels.txt")).is_file():
            settings = settings.with_flags(labels=labels)
    table = settings.as_typed(path.parent)
    examples = (TEMPLATES / "init" / FILE_NAME).read_text(encoding="utf-8").splitlines(True)
    unset = "".join(line for line in examples if line[2:].partition(" ")[0] not in table)
    write_atomically(path, f"{tomlkit.dumps(table)}\n{unset}")
    return settings
