"""Parses an ONNX file, and brings in its side files and local functions within the limits."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message

from pvc.errors import Refusal
from pvc.formats.limits import MAX_LAYERS, MAX_NESTING, Allowance, check_shape, file_inside
from pvc.formats.validate import checked, parsed_by

_HOLDS_TENSORS = (
    onnx.GraphProto | onnx.FunctionProto | onnx.NodeProto | onnx.AttributeProto | onnx.TensorProto
)


def parse_onnx(path: Path) -> onnx.ModelProto:
    """The model, whole in memory: nothing in it refers to a file or a function any longer."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except DecodeError:
        raise Refusal("the ONNX file is damaged or cut short. Copy or download it again") from None
    if not model.graph.output or not model.opset_import:
        raise Refusal("the file holds no ONNX graph, or is cut short")
    allowance = Allowance()
    for part in parts(model):
        if isinstance(part, onnx.SparseTensorProto):
            raise Refusal("the model has sparse weights. Export it with dense ones")
        if isinstance(part, onnx.TensorProto):
            check_shape(part.dims)
            if part.data_location == onnx.TensorProto.EXTERNAL:
                _load_side_file(part, path.parent, allowance)
    if _count_nodes(model) > MAX_LAYERS:
        raise Refusal(f"the model has more than {MAX_LAYERS:,} nodes")
    with parsed_by("onnx", problem="the model's functions are damaged"):
        return onnx.inliner.inline_local_functions(model) if model.functions else model


def model_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The real inputs. Old exporters list the weights among them."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def declared_shape(value: onnx.ValueInfoProto) -> list[int | None]:
    return [d.dim_value if d.dim_value > 0 else None for d in value.type.tensor_type.shape.dim]


def parts(message: Message) -> Iterator[Message]:
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if isinstance(value, Message):
            value = [value] if message.HasField(field.name) else []
        for part in value:
            yield part
            if isinstance(part, _HOLDS_TENSORS):
                yield from parts(part)


def _load_side_file(tensor: onnx.TensorProto, folder: Path, allowance: Allowance) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = file_inside(folder, str(entries.get("location", "")))
    size = path.stat().st_size
    offset = checked(entries.get("offset", 0), int, "weights' offset")
    length = checked(entries.get("length", size - offset), int, "weights' length")
    if not 0 <= offset <= offset + length <= size:
        raise Refusal(f"{path.name} is cut short, or belongs to another export of the model")
    allowance.spend(length)
    with path.open("rb") as file:
        file.seek(offset)
        tensor.raw_data = file.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _count_nodes(model: onnx.ModelProto) -> int:
    """How many nodes there will be once the functions are written out."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def count(body: Message, depth: int) -> int:
        return sum(
            count_call((node.domain, node.op_type, node.overload), depth + 1)
            for node in parts(body)
            if isinstance(node, onnx.NodeProto)
        )

    @cache
    def count_call(key: tuple[str, str, str], depth: int) -> int:
        if depth > MAX_NESTING:
            raise Refusal(f"the model's functions nest more than {MAX_NESTING} deep")
        return 1 + count(functions[key], depth) if key in functions else 1

    return count(model.graph, 0) if functions else len(model.graph.node)
