"""A tflite file's content as plain records, apart from how flatbuffers store it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pvc.ir import Array, Quantization, Shape
from pvc.ir.ops import Activation
from pvc.ir.ops.pairwise import Relation

AUTHOR = "pvc"  # the description of the files that pvc writes
OWN_OPERATOR = "pvc."  # starts the custom name of a float function that tflite has no code for
SAME, VALID = 0, 1
ACTIVATIONS = (Activation.NONE, Activation.RELU, Activation.RELU1, Activation.RELU6)
DTYPES: dict[str, np.dtype[Any]] = {
    name.upper(): np.dtype(name)
    for name in ("float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64")
} | {"BOOL": np.dtype(np.int8)}  # a mask of zeros and ones
RELATIONS: dict[str, Relation] = {
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "GREATER": ">",
    "GREATER_EQUAL": ">=",
}


@dataclass(frozen=True, eq=False)
class FileTensor:
    name: str
    shape: Shape
    type: str  # as the schema spells it
    quantization: Quantization | None = None
    data: Array | None = None
    open_axes: tuple[int, ...] = ()  # those that the model lets its caller choose
    is_state: bool = False


@dataclass(frozen=True, eq=False)
class FileOperator:
    code: str  # as the schema spells it, or a custom operator's own name
    inputs: tuple[FileTensor | None, ...]
    outputs: tuple[FileTensor, ...]
    options_table: str = "NONE"
    options: Mapping[str, Any] = field(default_factory=dict)
    custom: bytes | None = None  # a custom operator's options

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.code


@dataclass(frozen=True)
class File:
    operators: tuple[FileOperator, ...]
    inputs: tuple[FileTensor, ...]
    outputs: tuple[FileTensor, ...]
    description: str = AUTHOR
    metadata: bytes = b""  # TFLITE_METADATA, itself a flatbuffer
