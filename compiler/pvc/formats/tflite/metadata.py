"""What TensorFlow Lite's metadata tells: how pixels are scaled, and the names of the classes.

The numbers are the places of fields in tflite-support's metadata_schema.fbs.
"""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from pvc.formats.validate import parsed_by

_SUBGRAPHS = 3  # of ModelMetadata
_INPUTS, _OUTPUTS = 2, 3  # of SubGraphMetadata
_PROCESS_UNITS, _FILES = 4, 6  # of TensorMetadata
_NORMALIZATION = 1  # a ProcessUnit's kind
_AXIS_LABELS = 2  # an AssociatedFile's kind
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


def _of_first_tensor(metadata: bytes, end: int, place: int) -> Iterator[Table]:
    model = Table(metadata, encode.Get(packer.uoffset, metadata, 0))
    for graph in list(_children(model, _SUBGRAPHS))[:1]:
        for tensor in list(_children(graph, end))[:1]:
            yield from _children(tensor, place)


def _preprocessing(metadata: bytes) -> dict[str, Any]:
    for unit in _of_first_tensor(metadata, _INPUTS, _PROCESS_UNITS):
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


def _labels(metadata: bytes, model: bytes) -> tuple[str, ...]:
    """The files that the metadata names are a zip archive at the end of the model."""
    for file in _of_first_tensor(metadata, _OUTPUTS, _FILES):
        if _kind(file, 2) == _AXIS_LABELS and zipfile.is_zipfile(io.BytesIO(model)):
            name = file.String(file.Pos + _field(file, 0)).decode(errors="replace")
            with zipfile.ZipFile(io.BytesIO(model)) as archive, archive.open(name) as text:
                lines = (
                    text.read(_MAX_LABEL_BYTES).decode("utf-8-sig", "replace").strip().splitlines()
                )
            return tuple(line.strip() for line in lines)
    return ()


def read_metadata(metadata: bytes, model: bytes) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The preprocessing, by the keys of pvc.toml, and the labels."""
    if not metadata:
        return {}, ()
    with parsed_by("flatbuffers", "zipfile", problem=_DAMAGED):
        return _preprocessing(metadata), _labels(metadata, model)
