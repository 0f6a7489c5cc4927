"""Class names: any line of text, compared without regard to letter case."""

import unicodedata

from pvc.errors import Refusal
from pvc_host.robot.protocol import MAX_NAME_LENGTH

UNKNOWN = "unknown"  # as a class's name or a label, it means what it says


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    visible = any(unicodedata.category(letter)[0] in "LNPS" for letter in name)
    if has_controls or not visible or len(name) > MAX_NAME_LENGTH:
        raise Refusal(
            f"{name!r:.120} cannot name a class: use 1 to {MAX_NAME_LENGTH} characters on one line"
        )
    return name


def check_typed_name(name: str) -> str:
    """A folder of strangers may be called `unknown`, but to type that name is a mistake."""
    if name_key(name) == UNKNOWN:
        raise Refusal(f"{UNKNOWN!r} cannot name a class; to leave objects unknown, reject them")
    return check_name(name)
