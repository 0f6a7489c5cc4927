"""Class names as people spell them: `Forward`, `go-straight` and `1_straight` are one class."""

import re
import unicodedata

_SYNONYMS = {
    "straight": ("forward", "forwards", "fwd", "ahead", "straightahead", "center", "centre"),
    "none": ("nothing", "noline", "notrack", "lost", "empty", "stop"),
}
_MEANINGS = {word: meaning for meaning, words in _SYNONYMS.items() for word in words}
_FILLERS = frozenset({"go", "move", "turn", "curve"})
_OTHER_SIDE = {"left": "right", "right": "left"}


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    words = re.findall(r"[^\W_]+", spaced.casefold())
    if len(words) > 1 and words[0].isdigit():
        del words[0]
    return [word for word in words if word not in _FILLERS] or words or [name]


def class_key(name: str) -> str:
    """What a name means. A line's classes give `straight`, `left`, `right` and `none`."""
    joined = "".join(_words(name))
    return _MEANINGS.get(joined, joined)


def mirrored_key(name: str) -> str:
    """The key of the class that a mirrored image belongs to."""
    words = _words(name)
    if _OTHER_SIDE.keys().isdisjoint(words):
        return class_key(name)
    return "".join(_OTHER_SIDE.get(word, word) for word in words)
