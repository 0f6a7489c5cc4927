"""One operator of a file, as the converter that translates it sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pvc.errors import Refusal
from pvc.formats.tflite.records import ACTIVATIONS, FileOperator
from pvc.ir import Array, Tensor
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops import Activation, Operator
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import MASK
from pvc.ir.quantization import is_integer

_MAX_INDICES = 1 << 16


class NotExact(Exception):
    """The file's integers cannot be taken as they are, so it must be read as real values."""


@dataclass(frozen=True)
class Call:
    builder: GraphBuilder
    record: FileOperator
    inputs: tuple[Tensor | None, ...]
    declared: tuple[Tensor, ...]  # the outputs' names, shapes, types and scales in the file

    @property
    def name(self) -> str:
        return self.declared[0].name

    @property
    def options(self) -> Mapping[str, Any]:
        return self.record.options

    @property
    def operands(self) -> list[Tensor]:
        return [self[index] for index in range(len(self.inputs))]

    def __getitem__(self, index: int) -> Tensor:
        if tensor := self.optional(index):
            return tensor
        raise Refusal(f"its input {index} is missing")

    def optional(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def constant(self, index: int) -> Array:
        data = self[index].data
        if data is None:
            raise Refusal(f"its input {self[index].name!r} must be a constant")
        return data

    def integers(self, index: int, count: int | None = None) -> list[int]:
        """An input that holds axes, sizes or indices."""
        data = self.constant(index)
        require(
            data.dtype.kind == "i" and data.size <= _MAX_INDICES and count in (None, data.size),
            f"its input {self[index].name!r} is {data.dtype} {list(data.shape)}",
        )
        return list(data.ravel().tolist())

    def option(self, name: str) -> Any:
        require(name in self.options, f"its option {name} is missing")
        return self.options[name]

    @property
    def activation(self) -> Activation:
        number = self.options.get("FusedActivationFunction", 0)
        require(0 <= number < len(ACTIVATIONS), "its fused activation is no kind of ReLU")
        return ACTIVATIONS[number]

    def step(self, op: Operator, *inputs: Tensor) -> Tensor:
        """An operator on the way to the output."""
        return self.builder.add(op, *inputs, name=f"{self.name}/{op.kind.lower()}")

    def emit(self, op: Operator, *inputs: Tensor) -> Tensor:
        """The operator that gives the output its scale."""
        declared = self.declared[0]
        return self.builder.add(
            op,
            *inputs,
            name=self.name,
            quantization=declared.quantization,
            dtype=declared.dtype if is_integer(declared) else None,
        )

    @property
    def keeps_form(self) -> bool:
        """Whether the file has settled the scales. If not, simpler operators quantise better."""
        return bool(self[0].quantization and self.declared[0].quantization)

    def require_real(self) -> None:
        """For an operator with no int8 form."""
        if is_integer(self[0]):
            raise NotExact(f"TFLite Micro has no such int8 {self.record.code}")

    def mask(self, values: Array) -> Tensor:
        declared = self.declared[0]
        return self.builder.constant(values.astype(declared.dtype), self.name, MASK)

    def scalar(self, value: float) -> Tensor:
        return self.builder.constant(np.float32(value))


Converter = Callable[[Call], Tensor | list[Tensor]]
