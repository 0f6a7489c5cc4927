"""Refuses the layers that pvc has no translation for: all at once, by name and place."""

import re
from collections import defaultdict
from collections.abc import Iterable

from pvc.ir.check import refuse_all

_NAMED = 3
_REASONS = {
    r".*(LSTM|GRU|RNN|Bidirectional).*|Assign.*": (
        "it keeps recurrent state, and pvc runs frame by frame"
    ),
    r"(Stateless)?(If|While|Case)|Loop|Scan|Switch|Merge|(ops\.)?(Cond|WhileLoop)|TensorList.*": (
        "it is control flow. Export the model for one fixed path and input size"
    ),
    r"NonMaxSuppression.*|CombinedNonMax.*|TopK.*|(ops\.)?Arg(Max|Min|max|min)|NonZero": (
        "it is post-processing. Export the model without it, and pvc hands on the scores"
    ),
    r"(Stateless)?Random(Uniform|(Standard)?Normal|Shuffle|GetKey).*": (
        "it draws random numbers, as augmentation or dropout was left on. Export the model for "
        "inference, or give pvc the .keras file"
    ),
    r"Lambda": (
        "it is Python code, which pvc never runs. Use a built-in layer such as Rescaling, or call "
        "`model.export('folder')` and give pvc that folder"
    ),
    r"Quantize(Wrapper.*|Layer)": "convert such a model with TFLiteConverter, and give the .tflite",
    r"(?!ops\.|tf\.).*[.>].*": "it is a custom operator",
}


def refuse_lacking(layers: Iterable[tuple[str, str]], way_round: str) -> None:
    """Each layer is its kind and its name."""
    names = defaultdict(list)
    for kind, name in layers:
        names[kind].append(repr(name))
    lines = []
    for kind, found in names.items():
        reasons = (why for pattern, why in _REASONS.items() if re.fullmatch(pattern, kind[:200]))
        more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
        reason = next(reasons, "pvc lacks this operator")
        lines.append(f"{kind} at {', '.join(found[:_NAMED])}{more}: {reason}.")
    refuse_all([*lines, way_round] if lines else [])
