"""Hand-made and damaged tflite files."""

import struct
from dataclasses import replace

import numpy as np

from pvc.errors import Refusal
from pvc.formats.tflite import load_tflite, write_tflite
from pvc.formats.tflite.converters import CONVERTERS
from pvc.formats.tflite.parse import parse
from pvc.formats.tflite.records import DTYPES, File, FileOperator, FileTensor
from pvc.formats.tflite.serialize import serialize
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import quantization_of


class Sheet:
    """Writes a file operator by operator. A list among the inputs is an int32 constant."""

    def __init__(self, shape, kind="FLOAT32", scale=None, open_axes=()):
        self.x = FileTensor("x", shape, kind, scale and quantization_of(*scale), None, open_axes)
        self.operators = []

    def __call__(self, code, *inputs, shape=None, kind=None, scale=None, table="NONE", **options):
        tensors = tuple(t if isinstance(t, FileTensor | None) else constant(t) for t in inputs)
        like = next((t for t in tensors if t and t.data is None), tensors[0])
        quantization = quantization_of(*scale) if scale else None if kind else like.quantization
        shapes = shape if isinstance(shape, list) else [like.shape if shape is None else shape]
        names = (f"{code.lower()}_{len(self.operators)}_{n}" for n in range(len(shapes)))
        outputs = tuple(
            FileTensor(name, each, kind or like.type, quantization)
            for name, each in zip(names, shapes, strict=True)
        )
        custom = None if code.isupper() else b""
        self.operators.append(FileOperator(code, tensors, outputs, table, options, custom))
        return outputs if isinstance(shape, list) else outputs[0]

    def bytes(self, *outputs, metadata=b"") -> bytes:
        return serialize(File(tuple(self.operators), (self.x,), outputs, "test", metadata))


def constant(values, dtype=np.int32, scale=None) -> FileTensor:
    data = np.array(values, dtype)
    return FileTensor(
        "c", data.shape, data.dtype.name.upper(), scale and quantization_of(*scale), data
    )


_ODD_NUMBERS = (0, 1, -1, 2, 3, 7, -2, 255, 4096, 1 << 16, 1 << 24, (1 << 31) - 1, -(1 << 31))


def damaged_bytes(data: bytes, rng) -> bytes:
    """Cut short, or with a few bytes or words overwritten."""
    if rng.random() < 0.1:
        return data[: rng.integers(len(data))]
    changed = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(2, len(data) // 4) * 4
        if rng.random() < 0.5:
            struct.pack_into("<i", changed, place, rng.choice(_ODD_NUMBERS))
        else:
            changed[place + rng.integers(4)] = rng.integers(256)
    return bytes(changed)


def _odd_tensor(tensor: FileTensor, rng) -> FileTensor:
    def some(values):
        values = np.array(values).ravel().tolist()
        place = rng.integers(len(values) + 1)
        values[place : place + rng.integers(2)] = [rng.choice(_ODD_NUMBERS)][
            : rng.integers(1, 9) // 2
        ]
        return values

    match rng.integers(5):
        case 0:
            return replace(tensor, shape=tuple(some(tensor.shape)))
        case 1:
            return replace(tensor, type=str(rng.choice([*DTYPES, "BOOL", "INT4"])))
        case 2:
            scale = quantization_of(
                rng.choice([0, -1, 1e-40, 1e38, np.nan, 1]), rng.choice(_ODD_NUMBERS)
            )
            return replace(tensor, quantization=scale if rng.random() < 0.7 else None)
        case 3 if tensor.type == "INT32" and tensor.data is not None:
            return constant(some(tensor.data))
    return replace(tensor, open_axes=(0, 1, 2)) if rng.random() < 0.5 else constant(some([1, 2]))


def damaged_records(data: bytes, rng) -> bytes:
    """A sound flatbuffer that holds nonsense: another code, option, operand, shape or scale."""
    file = parse(data)
    operators = list(file.operators)
    index = rng.integers(len(operators))
    op = operators[index]
    tensors = [tensor for each in operators for tensor in (*each.inputs, *each.outputs) if tensor]
    swaps = {}
    match rng.integers(6):
        case 0:
            op = replace(op, code=str(rng.choice(list(CONVERTERS))), custom=None)
        case 1 if numbers := [name for name, value in op.options.items() if type(value) is int]:
            name = rng.choice(numbers)
            is_wide = name.endswith(("H", "W", "Factor", "Height", "Width", "Axis", "Mask", "Size"))
            odd = rng.choice(_ODD_NUMBERS if is_wide else _ODD_NUMBERS[:6])
            op = replace(op, options={**op.options, name: int(odd)})
        case 2:
            inputs, place = list(op.inputs), rng.integers(len(op.inputs) + 1)
            inputs[place : place + 1] = [[], [None], [rng.choice(tensors)]][rng.integers(3)]
            op = replace(op, inputs=tuple(inputs))
        case 3:
            op = replace(op, outputs=tuple(rng.choice(tensors, rng.integers(3))))
        case _:
            tensor = rng.choice(tensors)
            swaps[tensor] = _odd_tensor(tensor, rng)
    operators[index] = op

    def swapped(part):
        ends = (
            tuple(swaps.get(tensor, tensor) for tensor in end)
            for end in (part.inputs, part.outputs)
        )
        return replace(part, inputs=next(ends), outputs=next(ends))

    return serialize(replace(swapped(file), operators=tuple(map(swapped, operators))))


def survives(data: bytes) -> bool:
    """Whether a file is taken. If so, it must also run and be written; if not, be refused."""
    try:
        graph = load_tflite(data).graph
    except Refusal:
        return False
    if sum(tensor.size for tensor in graph.consumers) < 1 << 22:
        with np.errstate(all="ignore"):
            run_graph(graph, [np.ones(tensor.shape, tensor.dtype) for tensor in graph.inputs])
            write_tflite(graph)
    return True
