"""From records to a tflite file's bytes."""

from collections.abc import Iterable, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from pvc.formats.tflite.records import File, FileOperator, FileTensor

_DATA_ALIGNMENT = 16


def serialize(file: File) -> bytes:
    return _Serializer(file).model()


class _Serializer:
    def __init__(self, file: File) -> None:
        self._file = file
        used = (t for op in file.operators for t in (*op.inputs, *op.outputs) if t)
        tensors = dict.fromkeys((*file.inputs, *used, *file.outputs))
        self._tensors = {tensor: index for index, tensor in enumerate(tensors)}
        codes = dict.fromkeys((op.code, op.custom is not None) for op in file.operators)
        self._codes = {code: index for index, code in enumerate(codes)}
        weights = sum(tensor.data.nbytes for tensor in tensors if tensor.data is not None)
        self._builder = flatbuffers.Builder(weights + 512 * len(tensors))
        self._buffers = [self._table("Buffer")]  # the first is empty, for computed tensors

    def _table(self, table: str, **fields: Any) -> int:
        getattr(tflite, f"{table}Start")(self._builder)
        for field, value in fields.items():
            if value is not None:
                getattr(tflite, f"{table}Add{field}")(self._builder, value)
        return int(getattr(tflite, f"{table}End")(self._builder))

    def _numbers(self, values: Iterable[float], dtype: str = "<i4") -> int:
        return int(self._builder.CreateNumpyVector(np.fromiter(values, dtype)))

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def _text(self, text: str) -> int:
        return int(self._builder.CreateString(text, errors="replace"))

    def _indices(self, tensors: Iterable[FileTensor | None]) -> int:
        return self._numbers(self._tensors[tensor] if tensor else -1 for tensor in tensors)

    def _buffer(self, data: bytes) -> int:
        self._builder.Prep(_DATA_ALIGNMENT, len(data))
        self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(data)))
        return len(self._buffers) - 1

    def _tensor(self, tensor: FileTensor) -> int:
        quantization = signature = None
        if tensor.quantization:
            quantization = self._table(
                "QuantizationParameters",
                Scale=self._numbers(tensor.quantization.scales, "<f4"),
                ZeroPoint=self._numbers(tensor.quantization.zero_points, "<i8"),
                QuantizedDimension=tensor.quantization.axis,
            )
        if tensor.open_axes:
            sizes = enumerate(tensor.shape)
            signature = self._numbers(-1 if n in tensor.open_axes else size for n, size in sizes)
        return self._table(
            "Tensor",
            Name=self._text(tensor.name),
            Shape=self._numbers(tensor.shape),
            ShapeSignature=signature,
            Type=getattr(tflite.TensorType, tensor.type),
            Buffer=0 if tensor.data is None else self._buffer(tensor.data.tobytes()),
            Quantization=quantization,
            IsVariable=tensor.is_state,
            HasRank=True,
        )

    def _operator(self, op: FileOperator) -> int:
        options = None
        if op.options_table != "NONE":
            fields = {
                name: self._numbers(value) if isinstance(value, list) else value
                for name, value in op.options.items()
            }
            options = self._table(op.options_table, **fields)
        return self._table(
            "Operator",
            OpcodeIndex=self._codes[op.code, op.custom is not None],
            Inputs=self._indices(op.inputs),
            Outputs=self._indices(op.outputs),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, op.options_table),
            BuiltinOptions=options,
            CustomOptions=self._builder.CreateByteVector(op.custom) if op.custom else None,
        )

    def _code(self, name: str, is_custom: bool) -> int:
        number = getattr(tflite.BuiltinOperator, "CUSTOM" if is_custom else name)
        return self._table(
            "OperatorCode",
            BuiltinCode=number,
            DeprecatedBuiltinCode=min(number, 127),
            CustomCode=self._text(name) if is_custom else None,
        )

    def model(self) -> bytes:
        file = self._file
        graph = self._table(
            "SubGraph",
            Name=self._text("main"),
            Tensors=self._tables([self._tensor(tensor) for tensor in self._tensors]),
            Operators=self._tables([self._operator(op) for op in file.operators]),
            Inputs=self._indices(file.inputs),
            Outputs=self._indices(file.outputs),
        )
        metadata = None
        if file.metadata:
            name, buffer = self._text("TFLITE_METADATA"), self._buffer(file.metadata)
            metadata = self._tables([self._table("Metadata", Name=name, Buffer=buffer)])
        model = self._table(
            "Model",
            Version=3,
            Description=self._text(file.description),
            OperatorCodes=self._tables([self._code(*code) for code in self._codes]),
            Subgraphs=self._tables([graph]),
            Buffers=self._tables(self._buffers),
            Metadata=metadata,
        )
        self._builder.Finish(model, file_identifier=b"TFL3")
        return bytes(self._builder.Output())
