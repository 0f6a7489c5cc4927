"""From a tflite file's bytes to records. Nothing in the bytes is trusted."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import tflite

from pvc.errors import Refusal
from pvc.formats.limits import MAX_LAYERS, Allowance, check_shape
from pvc.formats.tflite.records import DTYPES, File, FileOperator, FileTensor
from pvc.formats.tflite.sparse import densified
from pvc.formats.validate import named, parsed_by
from pvc.ir import Array, Quantization
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import MASK

DAMAGED = "the file is damaged or cut short. Copy or download it again"

_MAX_TENSORS = 4 * MAX_LAYERS
_MAX_INPUTS = 256
_MAX_NAME = 400
_NOT_FIELDS = ("Init", "GetRootAs", "Length", "IsNone", "HasIdentifier", "Options")


def parse(data: bytes) -> File:
    if data[4:8] != b"TFL3":
        raise Refusal("this is not a tflite file")
    with parsed_by("flatbuffers", "tflite", problem=DAMAGED):
        return _Parser(data).file()


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int)}


@cache
def _fields(table: str) -> list[str]:
    """The accessors of an options table: for a vector, the one that gives all of it."""
    names = [
        name
        for name in vars(getattr(tflite, table))
        if name[0] != "_" and not name.endswith(_NOT_FIELDS)
    ]
    return [name for name in names if f"{name}AsNumpy" not in names]


def _tables(item: Callable[[int], Any], count: int, limit: int, what: str) -> Iterator[Any]:
    if count > limit:
        item(count - 1)  # a false count is damage, not size
        raise Refusal(f"the model has {count:,} {what}, and the limit is {limit:,}")
    return map(item, range(count))


class _Parser:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = tflite.Model.GetRootAs(data)
        # Many tables can point at one long vector, which would then be copied for each.
        self._allowance = 4 * len(data) + 1_000_000
        self._unpacked = Allowance()

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise Refusal(DAMAGED)

    def _list(self, vector: Array | int) -> list[Any]:
        """The library gives 0 for a vector that is absent."""
        if isinstance(vector, int):
            return []
        self._spend(len(vector))
        return list(vector.tolist())

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"")[:_MAX_NAME].decode(errors="replace")

    def file(self) -> File:
        model = self._model
        if model.Version() != 3 or not model.SubgraphsLength():
            raise Refusal(DAMAGED)
        graph = model.Subgraphs(0)
        names, metadata = self._signature_names(), self._metadata()
        tables = _tables(graph.Tensors, graph.TensorsLength(), _MAX_TENSORS, "tensors")
        tensors = {n: self._tensor(n, table, names.get(n)) for n, table in enumerate(tables)}
        tables = _tables(model.OperatorCodes, model.OperatorCodesLength(), MAX_LAYERS, "codes")
        codes = [self._code(table) for table in tables]
        tables = _tables(graph.Operators, graph.OperatorsLength(), MAX_LAYERS, "operators")
        inputs = list(_tables(graph.Inputs, graph.InputsLength(), _MAX_INPUTS, "inputs"))
        if len(set(inputs)) < len(inputs):
            raise Refusal(DAMAGED)
        return File(
            tuple(self._operator(table, codes, tensors) for table in tables),
            tuple(named(tensors, index, "tensor") for index in inputs),
            tuple(named(tensors, index, "tensor") for index in self._list(graph.OutputsAsNumpy())),
            self._text(model.Description()),
            metadata,
        )

    def _signature_names(self) -> dict[int, str]:
        """The names that the model's author gave its inputs and outputs."""
        model = self._model
        signatures = _tables(model.SignatureDefs, model.SignatureDefsLength(), MAX_LAYERS, "graphs")
        signature = next((each for each in signatures if not each.SubgraphIndex()), None)
        if signature is None:
            return {}
        ends = (
            *_tables(signature.Inputs, signature.InputsLength(), MAX_LAYERS, "inputs"),
            *_tables(signature.Outputs, signature.OutputsLength(), MAX_LAYERS, "outputs"),
        )
        return {end.TensorIndex(): self._text(end.Name()) for end in ends}

    def _metadata(self) -> bytes:
        model = self._model
        entries = _tables(model.Metadata, model.MetadataLength(), MAX_LAYERS, "metadata")
        buffers = {self._text(entry.Name()): entry.Buffer() for entry in entries}
        require(
            "COMPRESSION_METADATA" not in buffers,
            "its weights are compressed for TFLite Micro. Give the file that was compressed",
        )
        index = buffers.get("TFLITE_METADATA")
        return b"" if index is None else self._buffer(index).tobytes()

    def _buffer(self, index: int) -> Array:
        if index >= self._model.BuffersLength():
            raise Refusal(DAMAGED)
        buffer = self._model.Buffers(index)
        if buffer.Offset() > 1:  # large models keep their weights after the flatbuffer
            require(buffer.Offset() + buffer.Size() <= len(self._data), DAMAGED)
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return np.asarray(buffer.DataAsNumpy() if buffer.DataLength() else [], np.uint8)

    def _tensor(self, index: int, table: Any, alias: str | None) -> FileTensor:
        name = alias or self._text(table.Name()) or f"tensor_{index}"
        shape = tuple(self._list(table.ShapeAsNumpy()))
        try:
            check_shape(shape)
        except Refusal as problem:
            raise Refusal(f"tensor {name!r}: {problem}") from None
        kind = _names(tflite.TensorType).get(table.Type(), f"type {table.Type()}")
        raw = self._buffer(table.Buffer())
        if kind == "INT4" and raw.size:
            self._spend(raw.size)
            nibbles = np.stack([raw << 4, raw], axis=-1).view(np.int8) >> 4
            kind, raw = "INT8", nibbles.ravel()[: math.prod(shape)]
        data = None
        if kind in DTYPES and (sparsity := table.Sparsity()):
            self._unpacked.spend(8 * math.prod(shape))
            values = np.frombuffer(raw, DTYPES[kind], raw.size // DTYPES[kind].itemsize)
            data = densified(values, shape, sparsity)
        elif kind in DTYPES and (raw.size or 0 in shape):
            require(raw.size >= math.prod(shape) * DTYPES[kind].itemsize, DAMAGED)
            data = np.frombuffer(raw, DTYPES[kind], math.prod(shape)).reshape(shape)
        signature = self._list(table.ShapeSignatureAsNumpy())
        open_axes = tuple(axis for axis, size in enumerate(signature[: len(shape)]) if size < 0)
        quantization = self._quantization(table.Quantization(), len(shape))
        quantization = MASK if kind == "BOOL" else quantization
        return FileTensor(name, shape, kind, quantization, data, open_axes, table.IsVariable())

    def _quantization(self, table: Any, rank: int) -> Quantization | None:
        require(
            not (table and table.DetailsType()),
            "its weights are quantised by blocks or along several axes. Convert it with one scale "
            "for each channel",
        )
        scales = self._list(table.ScaleAsNumpy()) if table else []
        if not scales:
            return None
        zero_points = self._list(table.ZeroPointAsNumpy()) or [0]
        if len(zero_points) != len(scales):
            zero_points = zero_points[:1] * len(scales)
        # Old converters gave a bias the axis of its weights.
        axis = table.QuantizedDimension() if len(scales) > 1 and rank > 1 else 0
        return Quantization(tuple(scales), tuple(zero_points), axis)

    def _code(self, table: Any) -> tuple[str, bool]:
        """An operator's name, and whether it is a custom one."""
        number = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return self._text(table.CustomCode()), True
        return _names(tflite.BuiltinOperator).get(number, f"number {number}"), False

    def _operator(
        self, table: Any, codes: list[tuple[str, bool]], tensors: dict[int, FileTensor]
    ) -> FileOperator:
        require(table.OpcodeIndex() < len(codes), DAMAGED)
        code, is_custom = codes[table.OpcodeIndex()]
        inputs = tuple(
            None if n == -1 else named(tensors, n, "tensor")
            for n in self._list(table.InputsAsNumpy())
        )
        outputs = tuple(named(tensors, n, "tensor") for n in self._list(table.OutputsAsNumpy()))
        name = _names(tflite.BuiltinOptions).get(table.BuiltinOptionsType(), "NONE")
        stored = table.BuiltinOptions()
        options = self._options(name, stored) if stored and name != "NONE" else {}
        custom = bytes(self._list(table.CustomOptionsAsNumpy())) if is_custom else None
        return FileOperator(code, inputs, outputs, name, options, custom)

    def _options(self, name: str, stored: Any) -> dict[str, Any]:
        table = getattr(tflite, name)()
        table.Init(stored.Bytes, stored.Pos)
        options: dict[str, Any] = {}
        for field in _fields(name):
            value = getattr(table, field)()
            if field.endswith("AsNumpy"):
                options[field.removesuffix("AsNumpy")] = self._list(value)
            else:
                options[field] = self._text(value) if isinstance(value, bytes) else value
        return options
