"""From a file's records to a graph of the file's own integers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvc.formats.loaded import InputSize
from pvc.formats.tflite.call import NotExact
from pvc.formats.tflite.numeric import ELEMENTWISE
from pvc.formats.tflite.records import DTYPES, File, FileOperator, FileTensor
from pvc.formats.tflite.translate import RealTranslator, as_stored
from pvc.ir import Array, Tensor, ops
from pvc.ir.ops.base import require, require_sane
from pvc.ir.ops.fixedpoint import round_away
from pvc.ir.ops.pairwise import MASK
from pvc.ir.quantization import dequantize, is_integer, quantization_of

_FLOAT = np.dtype(np.float32)


class _Lookup(NamedTuple):
    """A tensor of any type that is a function of one int8 tensor, element by element."""

    source: Tensor
    table: Tensor  # a constant: the value for each byte, from -128 up
    is_plain: bool = False  # it is the source's real value


_BYTES = np.arange(-128, 128, dtype=np.int8)


class ExactTranslator(RealTranslator):
    """Keeps each integer as it is, and cuts off the float ends. Raises NotExact where it cannot.

    Converters wrap a function that has no int8 kernel in DEQUANTIZE and QUANTIZE. Such a stretch is
    run on all 256 bytes, and becomes one table.
    """

    def __init__(self, file: File, input_size: InputSize | None) -> None:
        super().__init__(file, input_size)
        self._lookups: dict[FileTensor, _Lookup] = {}

    def declared(self, tensor: FileTensor) -> Tensor:
        if DTYPES[tensor.type].kind == "f":
            return super().declared(tensor)
        if tensor.type == "INT16":
            raise NotExact("it has 16-bit activations")
        return as_stored(tensor)

    def input(self, tensor: FileTensor) -> Tensor:
        if tensor.type != "FLOAT32":
            return super().input(tensor)
        readers = [op for op in self.file.operators if tensor in op.inputs and op.code != "SHAPE"]
        if len(readers) != 1 or readers[0].code != "QUANTIZE":
            raise NotExact(f"its input {tensor.name!r} is used in float")
        quantized = readers[0].outputs[0]
        inner = replace(tensor, type=quantized.type, quantization=quantized.quantization)
        self.values[quantized] = super().input(inner)
        return self.values[quantized]

    def output(self, tensor: FileTensor) -> Tensor:
        if tensor not in self._lookups:
            value = super().output(tensor)
            if value.dtype == _FLOAT and value.data is None:
                raise NotExact(f"its output {tensor.name!r} is computed in float")
            return value
        if not self._lookups[tensor].is_plain:
            raise NotExact(f"its output {tensor.name!r} is computed in float")
        source = self._lookups[tensor].source
        return self.builder.add(ops.Reshape(source.shape), source, name=tensor.name)

    def translate(self, op: FileOperator) -> None:
        if op.code == "QUANTIZE" and op.outputs[0] in self.values:
            return  # the input's own
        if any(tensor in self._lookups for tensor in op.inputs):
            self._continue_lookup(op)
        elif self.uses_indices(op) or (op.code == "CAST" and op.outputs[0].quantization == MASK):
            super().translate(op)
        elif op.code in ("DEQUANTIZE", "CAST") and is_integer(source := self._first(op)):
            self._leave_integers(op, source)
        else:
            operands = [self.value(tensor) for tensor in op.inputs if tensor]
            if any(t.dtype == _FLOAT for t in operands) and any(t.data is None for t in operands):
                raise NotExact(f"its {op.code} computes in float")
            super().translate(op)

    def _first(self, op: FileOperator) -> Tensor:
        require(op.inputs[0], "its input is missing")
        assert op.inputs[0]
        return self.value(op.inputs[0])

    def _leave_integers(self, op: FileOperator, source: Tensor) -> None:
        output = op.outputs[0]
        if not (source.quantization and is_integer(source)) or output.quantization:
            raise NotExact(f"its {op.code} does not lead from integers to plain numbers")
        require(source.data is not None or source.dtype.itemsize == 1, "it needs int8 or uint8")
        values = _BYTES.view(source.dtype) if source.data is None else source.data
        if op.code == "DEQUANTIZE":
            values = dequantize(values, source.quantization)
        table = self.builder.constant(values.astype(DTYPES[output.type]), output.name)
        if source.data is None:
            self._lookups[output] = _Lookup(source, table, op.code == "DEQUANTIZE")
        else:
            self.values[output] = table

    def _continue_lookup(self, op: FileOperator) -> None:
        output = op.outputs[0]
        lookups = [self._lookups[tensor] for tensor in op.inputs if tensor in self._lookups]
        source, table = lookups[0].source, lookups[0].table.data
        assert table is not None
        others = [self.value(t) for t in op.inputs if t and t not in self._lookups]
        if op.code == "QUANTIZE" and output.quantization:
            steps = round_away(table / np.float32(output.quantization.scales[0]))
            self._end_lookup(source, steps + output.quantization.zero_points[0], output)
        elif (
            op.code == "GATHER"
            and others
            and others[0].data is not None
            and others[0].data.ndim == 1
        ):
            inside = table.dtype.kind in "iu" and 0 <= table.min() <= table.max() < others[0].size
            if not inside:
                raise NotExact("its GATHER is no table of 256 entries")
            self._end_lookup(source, others[0].data[table], output)
        elif (
            op.code in ELEMENTWISE
            and all(lookup.source is source for lookup in lookups)
            and all(tensor.data is not None and tensor.size == 1 for tensor in others)
            and not output.quantization
        ):
            inputs = tuple(
                self._lookups[t].table if t in self._lookups else self.operand(t) for t in op.inputs
            )
            result = self.builder.reshape(self.convert(op, inputs)[0], _BYTES.shape)
            self._lookups[output] = _Lookup(source, result)
        else:
            raise NotExact(f"its {op.code} computes in float")

    def _end_lookup(self, source: Tensor, integers: Array, output: FileTensor) -> None:
        if output.type != "INT8":
            raise NotExact(f"{output.name!r} is computed in float")
        if source.dtype == np.uint8:
            signed = quantization_of(source.scale, source.zero_point - 128)
            source = self.builder.add(
                ops.Requantize(), source, name=source.name, quantization=signed, dtype=np.int8
            )
            integers = np.roll(integers, 128)
        declared = self.declared(output)
        require_sane(declared.shape)
        xs = (_BYTES.astype(int) - source.zero_point) * source.scale
        ys = (np.clip(integers.astype(int), -128, 127) - declared.zero_point) * declared.scale
        op = ops.Curve(tuple(xs.tolist()), tuple(ys.tolist()))
        result = self.builder.add(op, source, name=output.name, quantization=declared.quantization)
        self.values[output] = self._as_declared(result, output)
