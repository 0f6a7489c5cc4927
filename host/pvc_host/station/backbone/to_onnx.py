"""Makes ONNX files of a Hugging Face model's safetensors weights, once, with no PyTorch."""

import hashlib
import json
import logging
from pathlib import Path

import platformdirs

from pvc.common.files import read_text, write_atomically
from pvc.errors import Refusal
from pvc_host.station.backbone import CONFIG_FILE, WEIGHTS_FILE

_CONVERSION = 2  # raise it when the graphs change
_log = logging.getLogger(__name__)


def onnx_stages(source: str) -> list[Path]:
    """The two converted stages of a name on the hub, or of a folder that holds its two files."""
    files = [Path(source, name) for name in (CONFIG_FILE, WEIGHTS_FILE) if Path(source).is_dir()]
    stamps = [file.stat().st_mtime_ns for file in files]
    key = hashlib.sha256(repr((source, stamps, _CONVERSION)).encode()).hexdigest()[:24]
    folder = platformdirs.user_cache_path("pvc") / "backbones"
    paths = [folder / f"{key}-{stage}.onnx" for stage in (1, 2)]
    if not all(path.is_file() for path in paths):
        for path, stage in zip(paths, _convert(source), strict=True):
            write_atomically(path, stage)
    return paths


def _convert(source: str) -> list[bytes]:
    from safetensors import SafetensorError

    from pvc_host.station.backbone.mobilenet import mobilenet_v3
    from pvc_host.station.backbone.transformer import dinov2, siglip
    from pvc_host.station.backbone.weights import config_file, open_weights

    families = {"siglip": siglip, "dinov2": dinov2, "mobilenetv3_large_100": mobilenet_v3}
    _log.info("Preparing the backbone %s. This is done once.", source)
    try:
        config = json.loads(read_text(config_file(source)))
        family = config.get("model_type") or config.get("architecture")
        if family not in families:
            raise ValueError(f"it is a {family}")
        with open_weights(source) as weights:
            stages = families[family](weights, config)
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refusal(
            f"{source}: cannot be converted ({error}). pvc converts {', '.join(families)}; "
            "export any other model to ONNX, and give --backbone that file"
        ) from None
    return [stage.SerializeToString() for stage in stages]
