"""What an ONNX file's metadata tells of its pixels and labels: pvc's own, ONNX's, and YOLO's."""

from typing import Annotated, Any

import onnx
from pydantic import Json

from pvc.formats.loaded import Metadata
from pvc.formats.onnx.parse import model_inputs
from pvc.formats.pixel_keys import PixelKeys
from pvc.formats.ultralytics import literal, read_ultralytics
from pvc.formats.validate import checked
from pvc.runtime.onnx import METADATA_PREFIX

_TABLE = Annotated[dict[str, Any] | None, Json]
_LABELS = Annotated[list[Any], Json]
_RANGES = {
    "nominalrange_0_255": (0.0, 255.0),
    "normalized_0_1": (0.0, 1.0),
    "normalized_1_1": (-1.0, 1.0),
}


def read_metadata(model: onnx.ModelProto) -> Metadata:
    entries = {str(entry.key).lower(): str(entry.value) for entry in model.metadata_props}
    if f"{METADATA_PREFIX}preprocessing" in entries:
        return _own(entries)
    preprocessing: dict[str, Any] = {}
    if [value.type.tensor_type.elem_type for value in model_inputs(model)] == [
        onnx.TensorProto.UINT8
    ]:
        preprocessing["pixel_range"] = (0.0, 255.0)
    if pixel_range := _RANGES.get(entries.get("image.nominalpixelrange", "").lower()):
        preprocessing["pixel_range"] = pixel_range
    if entries.get("image.bitmappixelformat", "").lower() == "bgr8":
        preprocessing["channel_order"] = "bgr"
    found = read_ultralytics({key: literal(text) for key, text in entries.items()}) or Metadata()
    return found._replace(preprocessing={**found.preprocessing, **preprocessing})


def _own(entries: dict[str, str]) -> Metadata:
    text = entries[f"{METADATA_PREFIX}preprocessing"]
    table = checked(text, _TABLE, "preprocessing") or {}
    keys = table.keys() & PixelKeys.model_fields.keys()
    settings = checked({key: table[key] for key in keys}, PixelKeys, "preprocessing")
    labels = checked(entries.get(f"{METADATA_PREFIX}labels", "[]"), _LABELS, "labels")
    return Metadata({key: getattr(settings, key) for key in keys}, tuple(map(str, labels)))
