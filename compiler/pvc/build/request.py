"""Which settings a call means: its flags, over a `pvc.toml`, over the shipped project's."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pvc.common.resources import plugin
from pvc.errors import Refusal
from pvc.formats.pixel_keys import PixelKeys
from pvc.platforms.base import Platform
from pvc.platforms.registry import RESERVED_NAMES, choose_board, platform_named, platform_of
from pvc.project.boards import Board
from pvc.project.naming import build_name, default_folder
from pvc.project.settings import FILE_NAME, Settings, load_settings
from pvc.tasks.labels import read_labels

_ABOUT_A_MODEL = {
    *("labels", "calibration", "task", "head", "anchors", "regress", "input", "input_size"),
    *PixelKeys.model_fields,
}


@dataclass(frozen=True)
class Request:
    settings: Settings
    model: Path
    settings_file: Path | None = None  # the user's
    notes: tuple[str, ...] = ()  # about the call, and so no part of the build

    @property
    def name(self) -> str:
        return build_name(self.settings.name, self.model, RESERVED_NAMES)

    @cached_property
    def board(self) -> Board:
        return choose_board(self.settings.target, self.settings.board, self.settings.platform)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The user's, if any."""
        given = self.settings.labels
        return read_labels(given) if isinstance(given, Path) else given or ()

    @property
    def platform(self) -> Platform:
        return platform_of(self.board)

    @property
    def folder(self) -> Path:
        return self.settings.out or default_folder(self.name, self.board.target)


def _named_file(model: Path | None) -> Path | None:
    """MODEL may be a `pvc.toml`, or a folder with one."""
    if model and model.suffix.lower() == ".toml":
        return model
    return model / FILE_NAME if model and (model / FILE_NAME).is_file() else None


def _shipped(own: Settings, file: Path | None) -> Settings:
    if keys := sorted(own.model_fields_set & _ABOUT_A_MODEL):
        raise Refusal(f'{file}: it sets {keys[0]} but names no model; add model = "FILE"')
    shipped = load_settings(plugin("default-project")())
    return shipped.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


def find_request(model: Path | None, **flags: Any) -> Request:
    """The current folder's `pvc.toml` counts unless MODEL is another model than its own."""
    notes = []
    if file := _named_file(model):
        model = None
    elif Path(FILE_NAME).exists():
        file = Path(FILE_NAME)
    settings = load_settings(file) if file else Settings()
    if model and settings.model and model.resolve() != settings.model.resolve():
        notes.append(f"{file} is about {settings.model.name}, so it was not used.")
        file, settings = None, Settings()
    if not (model or settings.model):
        notes.append("No model was named, so this is the pipe-feature model that comes with pvc.")
        settings = _shipped(settings, file)
    settings = settings.with_flags(**flags | {"model": model})
    if settings.platform and not flags.get("platform") and any(map(flags.get, ("target", "board"))):
        target = choose_board(settings.target, settings.board).target
        if target != platform_named(settings.platform).target:  # a flag wins over a key
            settings = settings.model_copy(update={"platform": None})
    assert settings.model
    return Request(settings, settings.model, file, tuple(notes))
