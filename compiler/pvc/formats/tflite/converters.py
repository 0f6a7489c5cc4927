"""Which operators and types of a file pvc takes, and what to do about the others."""

from collections.abc import Iterator

from pvc.formats.tflite import numeric, shaping
from pvc.formats.tflite.call import Converter
from pvc.formats.tflite.records import DTYPES, File, FileOperator
from pvc.formats.unsupported import CUSTOM, RECURRENT, grouped, reason_for

CONVERTERS = numeric.CONVERTERS | shaping.CONVERTERS


def converter_for(op: FileOperator) -> Converter | None:
    return (CONVERTERS if op.custom is None else numeric.CUSTOM_CONVERTERS).get(op.code)


def place_of(index: int, op: FileOperator) -> str:
    return f"operator {index}" + (f" ({op.outputs[0].name!r})" if op.outputs else "")


def _objection(op: FileOperator) -> str | None:
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor]
    if converter_for(op) is None:
        if op.custom is not None:
            return reason_for(op.code, f"{CUSTOM}. Export the model with built-in operators alone")
        return reason_for(op.code, "pvc lacks this operator; docs/operators.md lists those it has")
    if any(tensor.is_state for tensor in tensors):
        return RECURRENT
    if strange := [tensor.type for tensor in tensors if tensor.type not in DTYPES]:
        return f"it works on {strange[0]} values"
    return None if op.outputs and op.inputs else "it has no input or no output"


def unsupported(file: File) -> Iterator[str]:
    """One line for each kind of operator that cannot be read, with its places."""
    yield from grouped(
        (op.code, place_of(index, op), objection)
        for index, op in enumerate(file.operators)
        if (objection := _objection(op))
    )
    for tensor in (*file.inputs, *file.outputs):
        if tensor.type not in DTYPES:
            yield f"{tensor.name!r} holds {tensor.type} values, and pvc takes numbers."
