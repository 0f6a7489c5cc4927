"""A build's name, which is the prefix of its C symbols and files, and its folder."""

import keyword
import re
import sys
import unicodedata
from collections.abc import Collection
from pathlib import Path

from pvc.errors import Refusal

# `NAME.h` would hide a header of C or pvc, or NAME cannot be a file or a module.
_HEADERS = """assert ctype errno float limits locale math signal stdarg stdbool stddef stdint stdio
    stdlib string strings time unistd features inttypes main pvc numpy divide harness start"""
_WINDOWS_DEVICES = r"con|prn|aux|nul|(com|lpt)[0-9]"


def _is_taken(name: str, reserved: Collection[str]) -> bool:
    lower = name.lower()
    return (
        lower in _HEADERS.split()
        or lower in reserved
        or lower.startswith("pvc_")
        or keyword.iskeyword(name)
        or name in sys.stdlib_module_names
        or bool(re.fullmatch(_WINDOWS_DEVICES, lower))
    )


def build_name(given: str | None, model: Path, reserved: Collection[str]) -> str:
    """The name that was given or, failing that, the model file's stem as a C identifier."""
    if given and _is_taken(given, reserved):
        raise Refusal(f"--name {given}: C, Python or the SDK uses that name; try {_freed(given)}")
    if given:
        return given
    letters = unicodedata.normalize("NFKD", model.absolute().stem)
    plain = "".join(c for c in letters if not unicodedata.combining(c))
    name = re.sub(r"[^A-Za-z0-9_]+", "_", plain).strip("_")[:56] or "model"
    return _freed(name) if name[0].isdigit() or _is_taken(name, reserved) else name


def _freed(name: str) -> str:
    return f"model_{name}"


def default_folder(name: str, target: str) -> Path:
    return Path("firmware-out") / f"{name}-{target}"
