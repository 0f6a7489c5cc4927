"""Which operators and types of a file pvc takes, and what to do about the others."""

from collections.abc import Iterator

from pvc.formats.tflite import dilation, layers, shapes
from pvc.formats.tflite.call import Rule
from pvc.formats.tflite.records import DTYPES, File, FileOperator

RULES = layers.RULES | shapes.RULES | dilation.RULES

_LISTED_PLACES = 3
_RECURRENT = "it keeps recurrent state, and pvc compiles feed-forward networks"
_CONTROL_FLOW = "it is control flow, and pvc compiles networks that always do the same steps"
_DECODING = "export the model without this last step, and do it in the callback"
_ADVICE = {
    ("LSTM", "RNN", "SVDF", "VARIABLE", "VAR_HANDLE"): _RECURRENT,
    ("IF", "WHILE", "CALL", "CALL_ONCE"): _CONTROL_FLOW,
    ("ARG_MAX", "ARG_MIN", "TOPK_V2", "SUPPRESSION_V4", "SUPPRESSION_V5", "PostProcess"): _DECODING,
    ("DENSIFY",): "convert the model again without EXPERIMENTAL_SPARSITY",
}


def rule_for(op: FileOperator) -> Rule | None:
    return (RULES if op.custom is None else layers.CUSTOM_RULES).get(op.code)


def place_of(index: int, op: FileOperator) -> str:
    return f"operator {index}" + (f" ({op.outputs[0].name!r})" if op.outputs else "")


def _objection(op: FileOperator) -> str | None:
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor]
    if rule_for(op) is None:
        advice = next((text for ends, text in _ADVICE.items() if op.code.endswith(ends)), None)
        if op.custom is not None:
            way_round = advice or "export the model with built-in operators alone"
            return f"it is a custom operator, whose code is not in the file; {way_round}"
        return advice or "pvc has no such operator; docs/operators.md lists those to use instead"
    if any(tensor.is_state for tensor in tensors):
        return _RECURRENT
    if strange := [tensor.type for tensor in tensors if tensor.type not in DTYPES]:
        return f"it works on {strange[0]} values"
    return None if op.outputs and op.inputs else "it has no input or no output"


def unsupported(file: File) -> Iterator[str]:
    """One line for each kind of operator that cannot be read, with its places."""
    places: dict[tuple[str, str], list[str]] = {}
    for index, op in enumerate(file.operators):
        if objection := _objection(op):
            places.setdefault((op.code, objection), []).append(place_of(index, op))
    for (code, objection), found in places.items():
        more = len(found) - _LISTED_PLACES
        where = ", ".join(found[:_LISTED_PLACES]) + (f" and {more} more" if more > 0 else "")
        yield f"{code if code.isprintable() else repr(code)} at {where}: {objection}."
    for tensor in (*file.inputs, *file.outputs):
        if tensor.type not in DTYPES:
            yield f"{tensor.name!r} holds {tensor.type} values, and pvc takes numbers."
