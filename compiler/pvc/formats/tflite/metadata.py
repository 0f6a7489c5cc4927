"""What TensorFlow's or Ultralytics's metadata tells: how pixels are scaled, and the classes.

The numbers are the places of fields in tflite-support's metadata_schema.fbs.
"""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from pvc.formats.loaded import Metadata
from pvc.formats.ultralytics import literal, read_ultralytics
from pvc.formats.validate import parsed_by

_SUBGRAPHS = 3  # of ModelMetadata
_INPUTS, _OUTPUTS = 2, 3  # of SubGraphMetadata
_PROCESS_UNITS, _FILES = 4, 6  # of TensorMetadata
_NORMALIZATION = 1  # a ProcessUnit's kind
_LABELS = (2, 3)  # an AssociatedFile's kinds: labels along an axis, and by value
_ULTRALYTICS_FILES = (
    "metadata.json",
    "temp_meta.txt",
    "meta.txt",
    "TFLITE_ULTRALYTICS_METADATA.json",
)
_MOST_ENTRIES = 64
_MAX_LABEL_BYTES = 1 << 22
_DAMAGED = "its metadata is damaged. Copy or download the file again"


def _field(table: Table, place: int) -> int:
    return int(table.Offset(4 + 2 * place))


def _children(table: Table, place: int) -> Iterator[Table]:
    offset = _field(table, place)
    for index in range(min(table.VectorLen(offset), _MOST_ENTRIES) if offset else 0):
        yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def _kind(table: Table, place: int) -> int:
    return int(table.GetSlot(4 + 2 * place, 0, number_types.Uint8Flags))


def _of_tensors(metadata: bytes, end: int, place: int, count: int | None = None) -> Iterator[Table]:
    model = Table(metadata, encode.Get(packer.uoffset, metadata, 0))
    for graph in list(_children(model, _SUBGRAPHS))[:1]:
        for tensor in list(_children(graph, end))[:count]:
            yield from _children(tensor, place)


def _preprocessing(metadata: bytes) -> dict[str, Any]:
    for unit in _of_tensors(metadata, _INPUTS, _PROCESS_UNITS, 1):
        if _kind(unit, 0) == _NORMALIZATION:
            options = Table(metadata, unit.Indirect(unit.Pos + _field(unit, 1)))
            mean, std = (
                options.GetVectorAsNumpy(number_types.Float32Flags, _field(options, place))
                for place in (0, 1)
            )
            if (
                {len(mean), len(std)} <= {1, 3}
                and np.isfinite([*mean, *std]).all()
                and min(std) > 0
            ):
                return {
                    "pixel_range": (0.0, 255.0),
                    "mean": tuple(mean.tolist()),
                    "std": tuple(std.tolist()),
                }
    return {}


def _packed_text(model: bytes, name: str) -> str:
    """The files that go with a model are a zip archive at its end."""
    if not zipfile.is_zipfile(io.BytesIO(model)):
        return ""
    with zipfile.ZipFile(io.BytesIO(model)) as archive:
        if name not in archive.namelist():
            return ""
        with archive.open(name) as text:
            return text.read(_MAX_LABEL_BYTES).decode("utf-8-sig", "replace").strip()


def _labels(metadata: bytes, model: bytes) -> tuple[str, ...]:
    for file in _of_tensors(metadata, _OUTPUTS, _FILES):
        if _kind(file, 2) in _LABELS:
            name = file.String(file.Pos + _field(file, 0)).decode(errors="replace")
            return tuple(line.strip() for line in _packed_text(model, name).splitlines())
    return ()


def read_metadata(metadata: bytes, model: bytes) -> Metadata:
    with parsed_by("flatbuffers", "zipfile", problem=_DAMAGED):
        for name in _ULTRALYTICS_FILES:
            if found := read_ultralytics(literal(_packed_text(model, name))):
                return found
        if not metadata:
            return Metadata()
        return Metadata(_preprocessing(metadata), _labels(metadata, model))
