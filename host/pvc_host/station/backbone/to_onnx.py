"""Makes an ONNX file of a Hugging Face model's safetensors weights, once, with no PyTorch."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np
import platformdirs

from pvc.common.files import read_text, write_atomically
from pvc.errors import Refusal

_FILES = ("config.json", "model.safetensors")
_CONVERSION = 1  # raise it when the graphs change
_log = logging.getLogger(__name__)


def onnx_file(source: str) -> Path:
    """The converted model of a name on the hub, or of a folder that holds its two files."""
    folder = Path(source)
    stamps = [(folder / name).stat().st_mtime_ns for name in _FILES] if folder.is_dir() else []
    key = hashlib.sha256(repr((source, stamps, _CONVERSION)).encode()).hexdigest()[:24]
    converted = platformdirs.user_cache_path("pvc") / "backbones" / f"{key}.onnx"
    if not converted.is_file():
        write_atomically(converted, _convert(source))
    return converted


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # the hub passes on those of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise Refusal(
            f"{source}: no such file or folder, and Hugging Face did not give its {name} "
            f"({cause}). Check the name and the network, or give --backbone an ONNX file"
        ) from None


def _convert(source: str) -> bytes:
    from safetensors import SafetensorError, safe_open

    from pvc_host.station.backbone.mobilenet import mobilenet_v3
    from pvc_host.station.backbone.transformer import dinov2, siglip

    families = {"siglip": siglip, "dinov2": dinov2, "mobilenetv3_large_100": mobilenet_v3}
    _log.info("Preparing the backbone %s. This is done once.", source)
    try:
        config = json.loads(read_text(_fetch(source, _FILES[0])))
        family = config.get("model_type") or config.get("architecture")
        if family not in families:
            raise ValueError(f"it is a {family}")
        with safe_open(_fetch(source, _FILES[1]), "np") as file:
            model = families[family](lambda name: file.get_tensor(name).astype(np.float32), config)
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refusal(
            f"{source}: cannot be converted ({error}). pvc converts {', '.join(families)}; "
            "export any other model to ONNX, and give --backbone that file"
        ) from None
    return bytes(model.SerializeToString())
