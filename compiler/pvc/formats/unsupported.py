"""Refuses the layers that pvc has no translation for: all at once, by name and place."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pvc.errors import Refusal
from pvc.ir.verifier import refuse_all

_LISTED_PLACES = 3
RECURRENT = "it keeps recurrent state, and pvc runs frame by frame"
CUSTOM = "it is a custom operator, whose code is not in the file"
# By a layer's kind, in lower case and without underscores, so that one pattern fits all formats.
_REASONS = {
    r".*(lstm|gru|rnn|bidirectional).*|svdf|assign.*|readvariable|varhandle": RECURRENT,
    r"(stateless)?(if|while|case)|call(once)?|loop|scan|switch|merge|tensorlist.*"
    r"|(ops\.)?(cond|whileloop)": (
        "it is control flow. Export the model for one fixed path and input size"
    ),
    r"(combined)?nonmaxsuppression.*|topk.*|(ops\.)?arg(max|min)|nonzero|.*postprocess": (
        "it is post-processing that no task of pvc's takes over"
    ),
    r"(stateless)?random(uniform|(standard)?normal|shuffle|getkey).*": (
        "it draws random numbers, as augmentation or dropout was left on. Export the model for "
        "inference, or give pvc the .keras file"
    ),
    r"lambda": ("it is Python code, which pvc never runs"),
    r"(?!ops\.|tf\.).*[.>].*": CUSTOM,
}


class LayerRefusal(Refusal):
    """Of some layers, which a cut may leave out."""

    def __init__(self, message: str, layers: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.layers = frozenset(layers)


def refuse_layers(lines: list[str], names: Iterable[str]) -> None:
    try:
        refuse_all(lines)
    except Refusal as refusal:
        raise LayerRefusal(str(refusal), names) from None


def reason_for(kind: str, otherwise: str = "pvc lacks this operator") -> str:
    """Why pvc does not take this kind of layer, and what to do."""
    name = kind[:200].lower().replace("_", "")
    return next((why for kinds, why in _REASONS.items() if re.fullmatch(kinds, name)), otherwise)


def grouped(problems: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    """From each layer's kind, place and reason, one line for each kind and reason."""
    places = defaultdict(list)
    for kind, place, reason in problems:
        places[kind if kind.isprintable() else repr(kind), reason].append(place)
    for (kind, reason), found in places.items():
        unlisted = len(found) - _LISTED_PLACES
        more = f" and {unlisted} more" if unlisted > 0 else ""
        yield f"{kind} at {', '.join(found[:_LISTED_PLACES])}{more}: {reason}."


def refuse_unsupported(layers: Iterable[tuple[str, str]], way_round: str) -> None:
    """Each layer is its kind and its name."""
    layers = list(layers)
    lines = list(grouped((kind, repr(name), reason_for(kind)) for kind, name in layers))
    refuse_layers([*lines, way_round] if lines else [], (name for _, name in layers))
