"""Moves a finished model into its folder, and loses nothing that was there."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from pvc.common.files import read_text, write_atomically
from pvc.project.settings import FILE_NAME, Settings
from pvc.tomlfile import parse_toml, plain_key

EARLIER_FOLDER = "earlier"
SUMMARY_FILE = "training.json"
USERS_KEYS = frozenset(
    {"format", "name", "target", "board", "out", "runtime", "optimize", "window", "threshold"}
    | {"ram", "flash", "latency", "camera", "uart", "check"}
)
"""The keys of `pvc.toml` that outlive a model. All others describe it, and leave with it."""
_FILES_OF_SOME_RECIPES = ("held-out", "confusion.png", "model.keras", "model.onnx", "weights.npz")


def check_destination(out: Path) -> None:
    """Raise now what would otherwise stop `publish`, after all the training."""
    out.mkdir(parents=True, exist_ok=True)
    if (out / FILE_NAME).exists():
        parse_toml(out / FILE_NAME)


def publish(draft: Path, out: Path, chosen_for_old: Mapping[str, Any] | None) -> Path | None:
    """Move `draft`'s entries to `out`. Those that they replace go to the folder returned.

    `chosen_for_old` holds the keys that another recipe chose for the model that is there. It is
    None if that model is of this same recipe, whose choices still hold.
    """
    if (out / FILE_NAME).exists():
        _keep_users_settings(out / FILE_NAME, draft / FILE_NAME, chosen_for_old)
    # pvc.toml leaves first and arrives last, so it never names a mixture of two models.
    names = sorted((entry.name for entry in draft.iterdir()), key=lambda name: name == FILE_NAME)
    folders = (out / EARLIER_FOLDER / str(number) for number in count(1))
    earlier = next(folder for folder in folders if not folder.exists())
    left_over = _FILES_OF_SOME_RECIPES if (out / SUMMARY_FILE).exists() else ()
    leaving = dict.fromkeys([*reversed(names), *left_over])
    replaced = [(out / name, earlier / name) for name in leaving if (out / name).exists()]
    if replaced:
        earlier.mkdir(parents=True)
    moves = [*replaced, *((draft / name, out / name) for name in names)]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
    return earlier if replaced else None


def _keep_users_settings(old: Path, new: Path, chosen_for_old: Mapping[str, Any] | None) -> None:
    document, trained = tomlkit.parse(read_text(old)), tomlkit.parse(read_text(new))

    def is_users(key: str, value: Any) -> bool:
        if key not in USERS_KEYS:
            return key not in Settings.model_fields  # a misspelt key stays, to be named
        if chosen_for_old is None:
            return True
        return key != "runtime" and chosen_for_old.get(key) != value

    for key, value in document.unwrap().items():
        if not is_users(plain_key(key), value):
            if key in trained:
                document[key] = trained[key]
            else:
                del document[key]
    present = {plain_key(key) for key in document}
    for key, value in trained.items():
        if key not in present:
            document[key] = value
    write_atomically(new, tomlkit.dumps(document))
