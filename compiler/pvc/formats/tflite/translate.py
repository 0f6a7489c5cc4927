"""From a file's records to a graph of real values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pvc.common.units import format_shape
from pvc.errors import Refusal
from pvc.formats.limits import Allowance
from pvc.formats.loaded import InputSize
from pvc.formats.tflite import indices
from pvc.formats.tflite.call import Call
from pvc.formats.tflite.converters import SEARCHES, converter_for, place_of
from pvc.formats.tflite.indices import Indexed
from pvc.formats.tflite.records import AUTHOR, DTYPES, File, FileOperator, FileTensor
from pvc.formats.unsupported import refuse_layers
from pvc.ir import Graph, Quantization, Shape, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops.base import require
from pvc.ir.ops.fixedpoint import round_away
from pvc.ir.quantization import dequantize, is_integer, quantization_of, quantize
from pvc.ir.verifier import unsound

_FLOAT = np.dtype(np.float32)


def as_stored(tensor: FileTensor) -> Tensor:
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
        if (x := self._indexed.get(tensor)) and x.table.dtype.kind == "i":
            # Up to 256 whole numbers are held exactly.
            require(
                0 <= x.table.min() <= x.table.max() < 256,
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
        stored = as_stored(tensor)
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
        if tensor not in self.values and (x := self._indexed.get(tensor)):
            require(x.table.dtype == _FLOAT, "pvc cannot do that with the indices of an arg-max")
            table = self.builder.constant(x.table, tensor.name)
            self.values[tensor] = indices.as_tensor(self.builder, x, table, tensor.name)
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
        """Floats that follow from indices become tensors where they meet other tensors."""
        followed = [t for t in op.inputs if t and t in self._indexed]
        if not followed or op.code == "QUANTIZE" or "INT" in followed[0].type:
            return bool(followed) or op.code in SEARCHES
        others = (self.value(t) for t in op.inputs if t and t not in followed)
        return indices.can_follow(op.code) and all(t.data is not None for t in others)

    def _looked_up(self, x: Indexed, tensor: FileTensor) -> Tensor:
        """`tensor` is what the values are rounded to."""
        declared = self.declared(tensor)
        require(tensor.type == "INT8", f"pvc rounds indices to INT8, not to {tensor.type}")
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
        stored = as_stored(replace(output, shape=data.shape, data=data))
        assert stored.quantization
        rounded = quantize(data, stored.quantization, stored.dtype)
        self.values[output] = self.declared(replace(output, shape=data.shape, data=rounded))
        return True

    def translate(self, op: FileOperator) -> None:
        if op.code == "QUANTIZE" and self._round_weights(op):
            return
        results: Sequence[Tensor | Indexed]
        if self.uses_indices(op):
            results = self._follow_indices(op)
        else:
            results = self.convert(op, tuple(self.operand(tensor) for tensor in op.inputs))
        require(len(results) == len(op.outputs), f"it has {len(op.outputs)} outputs")
        for index, tensor in enumerate(op.outputs):
            if isinstance(result := results[index], Indexed):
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
