"""Moves a finished model into its folder, and loses nothing that was there."""

from itertools import count
from pathlib import Path

import tomlkit

from pvc.files import read_text, write_atomically
from pvc.settings import FILE_NAME
from pvc.tomlfile import parse_toml, plain_key

EARLIER_FOLDER = "earlier"
MODEL_KEYS = frozenset(
    {"model", "calibration", "labels", "input_size", "pixel_range", "mean", "std"}
    | {"channel_order", "resize", "binarize"}
)
"""The keys of `pvc.toml` that describe the model. The others are the user's to keep."""


def check_destination(out: Path) -> None:
    """Raise now what would otherwise stop `publish`, after all the training."""
    out.mkdir(parents=True, exist_ok=True)
    if (out / FILE_NAME).exists():
        parse_toml(out / FILE_NAME)


def publish(draft: Path, out: Path) -> Path | None:
    """Move `draft`'s entries to `out`. Those that they replace go to the folder returned."""
    if (out / FILE_NAME).exists():
        _keep_users_settings(out / FILE_NAME, draft / FILE_NAME)
    # pvc.toml leaves first and arrives last, so it never names a mixture of two models.
    names = sorted((entry.name for entry in draft.iterdir()), key=lambda name: name == FILE_NAME)
    folders = (out / EARLIER_FOLDER / str(number) for number in count(1))
    earlier = next(folder for folder in folders if not folder.exists())
    replaced = [(out / name, earlier / name) for name in reversed(names) if (out / name).exists()]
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


def _keep_users_settings(old: Path, new: Path) -> None:
    document, trained = tomlkit.parse(read_text(old)), tomlkit.parse(read_text(new))
    for key in list(document):
        if plain_key(key) in MODEL_KEYS and key not in trained:
            del document[key]
    present = {plain_key(key) for key in document}
    for key, value in trained.items():
        if key in MODEL_KEYS or key not in present:
            document[key] = value
    write_atomically(new, tomlkit.dumps(document))
