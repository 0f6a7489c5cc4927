"""Which operators and types of a file pvc takes, and what to do about the others."""

from pvc.formats.tflite import numeric, shaping
from pvc.formats.tflite.call import Converter
from pvc.formats.tflite.records import DTYPES, File, FileOperator
from pvc.formats.unsupported import CUSTOM, RECURRENT, grouped, reason_for, refuse_layers

CONVERTERS = numeric.CONVERTERS | shaping.CONVERTERS
SEARCHES = ("ARG_MAX", "ARG_MIN")  # which `indices` follows


def converter_for(op: FileOperator) -> Converter | None:
    return (CONVERTERS if op.custom is None else numeric.CUSTOM_CONVERTERS).get(op.code)


def place_of(index: int, op: FileOperator) -> str:
    return f"operator {index}" + (f" ({op.outputs[0].name!r})" if op.outputs else "")


def _objection(op: FileOperator) -> str | None:
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor]
    if converter_for(op) is None and (op.custom is not None or op.code not in SEARCHES):
        if op.custom is not None:
            return reason_for(op.code, f"{CUSTOM}. Export the model with built-in operators alone")
        return reason_for(op.code, "pvc lacks this operator; docs/operators.md lists those it has")
    if any(tensor.is_state for tensor in tensors):
        return RECURRENT
    if strange := [tensor.type for tensor in tensors if tensor.type not in DTYPES]:
        return f"it works on {strange[0]} values"
    return None if op.outputs and op.inputs else "it has no input or no output"


def refuse_unsupported(file: File) -> None:
    """With one line for each kind of operator that cannot be read, and its places."""
    found = [(n, op, why) for n, op in enumerate(file.operators) if (why := _objection(op))]
    lines = list(grouped((op.code, place_of(index, op), why) for index, op, why in found))
    for tensor in (*file.inputs, *file.outputs):
        if tensor.type not in DTYPES:
            lines.append(f"{tensor.name!r} holds {tensor.type} values, and pvc takes numbers.")
    refuse_layers(lines, (op.name for _, op, _ in found))
