"""Tells a model's format from its content, and says what to do with files that are no model."""

import re
import zipfile
from pathlib import Path

from pvc.errors import Refusal
from pvc.formats.limits import MAX_FILE_BYTES
from pvc.formats.loaded import Format
from pvc.formats.validate import parsed_by

DAMAGED_ARCHIVE = "the archive is damaged or cut short. Copy or download it again"
_ACCEPTED = "pvc takes .tflite, .onnx, .keras and .h5 files, SavedModel folders and C arrays"
_PYTORCH = """\
this is a PyTorch file, and loading one runs its code. Export it to ONNX where you trained it \
(`pip install onnx onnxscript`), with `model` as your network, its weights loaded:

    import torch
    example = torch.zeros(1, 3, 96, 96)  # batch, channels, height and width, as in training
    torch.onnx.export(model.cpu().eval(), (example,), "model.onnx")

Then give pvc model.onnx, and keep model.onnx.data beside it. \
For an Ultralytics model, run `yolo export model=best.pt format=onnx`"""

_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
_C_BYTES = rb"\{(\s*0[xX]\w\w,){8}"
_MODELS: dict[bytes, Format] = {
    rb"....TFL3": "tflite",
    rb"\x89HDF\r\n\x1a\n": "h5",
}
_OTHER_FILES = {
    rb"\Z": "the file is empty. Copy or download it again",
    rb"\x80[\x02-\x05]": _PYTORCH,
    rb'....\0\0\0\0\{"': f"this holds safetensors weights and no network. If {_PYTORCH}",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model. Run `git lfs pull`",
    rb"(?i)\s*<(!doctype|html)": "this is a web page. Download the model by its raw link",
    rb"\x89PNG|\xff\xd8\xff|GIF8": f"this is an image; {_ACCEPTED}",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!": "this is an archive. Unpack it, and give the model inside",
    rb"....ORTM": "this is ONNX Runtime's own format. Give the .onnx file that it was made from",
    rb"\x93NUMPY": f"this is a NumPy array; {_ACCEPTED}",
    rb"\s*\{\s*\"": (
        "this is JSON, with no weights. From Keras, call `model.save('model.keras')`; "
        "from Teachable Machine, export for TensorFlow and not TensorFlow.js"
    ),
    rb"\n.{1,3}\n.{1,200}\x12.(Placeholder|Const)": (
        "this is a frozen TensorFlow graph. Convert it with "
        "`tf.compat.v1.lite.TFLiteConverter.from_frozen_graph`, and give the .tflite file"
    ),
}


def identify(path: Path) -> Format:
    if path.is_dir():
        return _identify_folder(path)
    if not path.is_file():
        raise Refusal("this is not a plain file" if path.exists() else "there is no such file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise Refusal(f"the file has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
    with path.open("rb") as file:
        head = file.read(512)
    for pattern, model in _MODELS.items():
        if re.match(pattern, head, re.DOTALL):
            return model
    if head.startswith(b"PK"):
        return _identify_archive(path)
    for pattern, advice in _OTHER_FILES.items():
        if re.match(pattern, head, re.DOTALL):
            raise Refusal(advice)
    if head.startswith(b"\x08"):  # both are protocol buffers whose first field is a version
        return "savedmodel" if path.name == "saved_model.pb" else "onnx"
    if path.suffix.lower() in _C_SUFFIXES or re.search(_C_BYTES, head):
        return "tflite"
    raise Refusal(f"this is no model that pvc knows; {_ACCEPTED}")


def _identify_folder(folder: Path) -> Format:
    if (folder / "saved_model.pb").is_file():
        return "savedmodel"
    if (folder / "config.json").is_file() and (folder / "model.weights.h5").is_file():
        return "keras"
    raise Refusal(f"this folder has no saved_model.pb; {_ACCEPTED}")


def _identify_archive(path: Path) -> Format:
    with parsed_by("zipfile", problem=DAMAGED_ARCHIVE), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "config.json" in names:
        return "keras"
    if any(name.endswith(("/data.pkl", "/constants.pkl", "/archive_format")) for name in names):
        raise Refusal(_PYTORCH)
    raise Refusal(f"this is an archive. Unpack it, and give the model inside; {_ACCEPTED}")
