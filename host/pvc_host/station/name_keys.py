"""Class names: any line of text, compared without regard to letter case."""

import unicodedata

from pvc.errors import Refusal
from pvc_host.robot.protocol import MAX_NAME_LENGTH


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    if has_controls or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise Refusal(
            f"{name!r:.120} cannot name a class: use 1 to {MAX_NAME_LENGTH} characters on one line"
        )
    return name
