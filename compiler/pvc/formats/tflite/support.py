"""Which operators and types of a file pvc takes, and what to do about the others."""

from collections.abc import Iterator

from pvc.formats.lacking import CUSTOM, RECURRENT, grouped, reason_for
from pvc.formats.tflite import layers, shapes
from pvc.formats.tflite.call import Rule
from pvc.formats.tflite.records import DTYPES, File, FileOperator

RULES = layers.RULES | shapes.RULES


def rule_for(op: FileOperator) -> Rule | None:
    return (RULES if op.custom is None else layers.CUSTOM_RULES).get(op.code)


def place_of(index: int, op: FileOperator) -> str:
    return f"operator {index}" + (f" ({op.outputs[0].name!r})" if op.outputs else "")


def _objection(op: FileOperator) -> str | None:
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor]
    if rule_for(op) is None:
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
