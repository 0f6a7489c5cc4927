"""From a file's records to a graph: of real values, or of the file's own integers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvc.common.units import format_shape
from pvc.errors import Refusal
from pvc.formats.limits import Allowance
from pvc.formats.loaded import InputSize
from pvc.formats.tflite import indices
from pvc.formats.tflite.call import Call, NotExact
from pvc.formats.tflite.converters import SEARCHES, converter_for, place_of
from pvc.formats.tflite.indices import Indexed
from pvc.formats.tflite.numeric import ELEMENTWISE
from pvc.formats.tflite.records import AUTHOR, DTYPES, File, FileOperator, FileTensor
from pvc.formats.unsupported import refuse_layers
from pvc.ir import Array, Graph, Quantization, Shape, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops.base import require, require_sane
from pvc.ir.ops.fixedpoint import round_away
from pvc.ir.ops.pairwise import MASK
from pvc.ir.quantization import dequantize, is_integer, quantization_of, quantize
from pvc.ir.verifier import unsound

_FLOAT = np.dtype(np.float32)


def _as_stored(tensor: FileTensor) -> Tensor:
    stored = Tensor(
        tensor.name, tensor.shape, DTYPES[tensor.type], tensor.quantization, tensor.data
    )
    if stored.dtype.itemsize == 1 or is_integer(stored):
        problem = unsound(stored, may_have_several=tensor.data is not None)
        require(not problem, f"{tensor.name!r} has {problem}")
    return stored


class RealTranslator:
    """Every tensor becomes float32. One that had eight bits keeps its scale, for the quantiser."""

    def __init__(self, file: File, input_size: InputSize | None) -> None:
        self.file = file
        self.builder = GraphBuilder()
        self.values: dict[FileTensor, Tensor] = {}
        self._input_size = input_size
        self._resized = False
        self._allowance = Allowance()
        self._indexed: dict[FileTensor, Indexed] = {}

    def graph(self) -> Graph:
        for tensor in self.file.inputs:
            self.values[tensor] = self.input(tensor)
        shapes = [self.values[tensor].shape for tensor in self.file.inputs]
        sizes = [shape[start : start + 2] for shape in shapes for start in (1, 2)]
        if self._input_size and shapes and tuple(self._input_size) not in sizes:
            raise Refusal(
                f"--input-size is {format_shape(self._input_size)}, but the input is fixed at "
                f"{format_shape(shapes[0])}. Leave the flag out, or export the model at that size"
            )
        problems: list[str] = []
        refused = []
        for index, op in enumerate(self.file.operators):
            try:
                with np.errstate(all="ignore"):
                    self.translate(op)
            except Refusal as problem:
                problems.append(f"{op.code} at {place_of(index, op)}: {problem}.")
                refused.append(op.name)
                if not self._stand_in(op):
                    break
        refuse_layers(problems, refused)
        return self.builder.finish([self.output(tensor) for tensor in self.file.outputs])

    def _stand_in(self, op: FileOperator) -> bool:
        """Go on past an operator that failed, to find the other problems too."""
        try:
            stand_ins = {tensor: self.declared(tensor) for tensor in op.outputs}
        except Refusal:
            return False
        self.values |= stand_ins
        are_values = all(t.dtype == _FLOAT or is_integer(t) for t in stand_ins.values())
        return are_values and not self._resized

    def input_shape(self, tensor: FileTensor) -> Shape:
        shape = tensor.shape
        if len(shape) != 4 or not {1, 2} & set(tensor.open_axes):
            return shape
        if self._input_size is None:
            require(
                min(shape[axis] for axis in tensor.open_axes if axis) > 1,
                f"the input {tensor.name!r} leaves its height and width open. "
                "Give them with --input-size, such as --input-size 96x96",
            )
            return shape
        self._resized = True
        if {2, 3} <= set(tensor.open_axes) and 1 not in tensor.open_axes:  # channels first
            return (*shape[:2], *self._input_size)
        return (shape[0], *self._input_size, shape[3])

    def input(self, tensor: FileTensor) -> Tensor:
        if tensor.type in ("UINT8", "INT8") and not tensor.quantization:  # bytes are numbers
            tensor = replace(tensor, quantization=quantization_of(1))
        declared = self.declared(tensor)
        require(
            declared.dtype == _FLOAT or is_integer(declared),
            f"the input {tensor.name!r} is {declared.dtype} with no scale",
        )
        shape = self.input_shape(tensor)
        return self.builder.input(tensor.name, shape, declared.dtype, declared.quantization)

    def output(self, tensor: FileTensor) -> Tensor:
        if x := self._indexed.get(tensor):
            # Up to 256 whole numbers are held exactly.
            low, high = x.table.min(), x.table.max()
            require(
                x.table.dtype.kind == "i" and 0 <= low <= high < 256,
                f"its output {tensor.name!r} holds indices, which pvc gives only up to 255",
            )
            held = replace(tensor, type="INT8", quantization=quantization_of(1, -128))
            return self._looked_up(x, held)
        value = self.value(tensor)
        is_own = value in self.builder.producer and value.name == tensor.name
        if value.data is None and self.file.operators and not is_own:
            return self.builder.add(ops.Reshape(value.shape), value, name=tensor.name)
        return value

    def declared(self, tensor: FileTensor) -> Tensor:
        """A tensor as the graph holds it."""
        stored = _as_stored(tensor)
        quantization, data = stored.quantization, stored.data
        if stored.dtype.kind == "f":
            quantization = quantization if self.file.description == AUTHOR else None
        elif not quantization:
            return stored
        if data is not None:
            self._allowance.spend(data.size * _FLOAT.itemsize)
            real = dequantize(data, quantization) if quantization and is_integer(stored) else data
            data = real.astype(_FLOAT, copy=False)
        if is_integer(stored):
            quantization = _as_int8(stored)
        return Tensor(tensor.name, tensor.shape, _FLOAT, quantization, data)

    def value(self, tensor: FileTensor) -> Tensor:
        if tensor not in self.values:
            require(
                tensor.data is not None,
                f"nothing writes {tensor.name!r} before it is read, nor does the file hold it",
            )
            self.values[tensor] = self.declared(tensor)
        return self.values[tensor]

    def operand(self, tensor: FileTensor | None) -> Tensor | None:
        return self.value(tensor) if tensor else None

    def convert(self, op: FileOperator, inputs: tuple[Tensor | None, ...]) -> list[Tensor]:
        converter = converter_for(op)
        assert converter
        results = converter(Call(self.builder, op, inputs, tuple(map(self.declared, op.outputs))))
        return results if isinstance(results, list) else [results]

    def uses_indices(self, op: FileOperator) -> bool:
        return op.code in SEARCHES or any(tensor in self._indexed for tensor in op.inputs)

    def _looked_up(self, x: Indexed, tensor: FileTensor) -> Tensor:
        """`tensor` is what the values are rounded to."""
        declared = self.declared(tensor)
        require(declared.quantization, f"{tensor.name!r} has no scale")
        assert declared.quantization
        steps = round_away(x.table / np.float32(declared.scale)) + declared.zero_point
        table = steps.clip(-128, 127).astype(np.int8)
        table = table if is_integer(declared) else dequantize(table, declared.quantization)
        constant = replace(declared, shape=table.shape, data=table)
        return indices.as_tensor(self.builder, x, constant, tensor.name)

    def _follow_indices(self, op: FileOperator) -> list[Tensor] | list[Indexed]:
        operands = [self._indexed.get(t) or self.value(t) if t else None for t in op.inputs]
        inputs = tuple(None if isinstance(x, Indexed) else x for x in operands)
        call = Call(self.builder, op, inputs, tuple(map(self.declared, op.outputs)))
        if op.code in SEARCHES:
            return [indices.best_place(call)]
        if op.code == "QUANTIZE" and isinstance(operands[0], Indexed):
            return [self._looked_up(operands[0], op.outputs[0])]
        along_first = not (op.options.get("Axis") or op.options.get("BatchDims"))
        if op.code in ("GATHER", "GATHER_ND") and along_first and isinstance(operands[-1], Indexed):
            return [indices.gathered(call, operands[-1], op.code == "GATHER_ND")]
        require(indices.can_follow(op.code), "pvc cannot do that with the indices of an arg-max")
        return indices.followed(call, operands, lambda moved: self.convert(op, moved.inputs))

    def _round_weights(self, op: FileOperator) -> bool:
        """A quantisation-aware model may hold its weights in float, and round them as it runs."""
        source, output = op.inputs[0], op.outputs[0]
        data = self.value(source).data if source and source not in self._indexed else None
        if data is None or data.dtype != _FLOAT or output.type not in ("INT8", "UINT8"):
            return False
        stored = _as_stored(replace(output, shape=data.shape, data=data))
        assert stored.quantization
        rounded = quantize(data, stored.quantization, stored.dtype)
        self.values[output] = self.declared(replace(output, shape=data.shape, data=rounded))
        return True

    def translate(self, op: FileOperator) -> None:
        if op.code == "QUANTIZE" and self._round_weights(op):
            return
        if self.uses_indices(op):
            results = self._follow_indices(op)
        else:
            results = self.convert(op, tuple(self.operand(tensor) for tensor in op.inputs))
        require(len(results) == len(op.outputs), f"it has {len(op.outputs)} outputs")
        for tensor, result in zip(op.outputs, results, strict=True):
            if isinstance(result, Indexed):
                self._indexed[tensor] = result
            else:
                self.values[tensor] = self._as_declared(result, tensor)

    def _as_declared(self, result: Tensor, tensor: FileTensor) -> Tensor:
        """A result in the shape and with the scale that the file gives it."""
        declared = self.declared(tensor)
        require(declared.data is None, f"it writes to the constant {tensor.name!r}")
        shape = declared.shape
        if (
            self._resized
            or result.data is not None
            or (tensor.open_axes and result.size != declared.size)
        ):
            shape = result.shape
        require(
            result.size == np.prod(shape),
            f"its output is {list(result.shape)}, and the file says {list(shape)}",
        )
        quantization = declared.quantization or result.quantization
        if result.data is not None or (shape, quantization) == (result.shape, result.quantization):
            return result
        return self.builder.add(
            ops.Reshape(shape), result, name=tensor.name, quantization=quantization
        )


def _as_int8(tensor: Tensor) -> Quantization | None:
    """The same steps as int8 counts them, if they are 256."""
    assert tensor.quantization
    if tensor.dtype.itemsize > 1:
        return None
    offset = 128 if tensor.dtype == np.uint8 else 0
    points = tuple(point - offset for point in tensor.quantization.zero_points)
    return replace(tensor.quantization, zero_points=points)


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
        return _as_stored(tensor)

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
            return super().output(tensor)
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
