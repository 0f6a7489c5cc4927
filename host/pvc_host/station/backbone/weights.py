"""Reads a model's configuration and weights, from a folder or from Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from pvc.errors import Refusal
from pvc_host.station.backbone import CONFIG_FILE, WEIGHTS_FILE
from pvc_host.station.backbone.onnx_writer import Weights

_TYPES = {"F32": "<f4", "F16": "<f2"}
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header


@contextmanager
def _asking_hub(source: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub passes on those of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise Refusal(
            f"{source}: no such file or folder, and Hugging Face did not give its {name} "
            f"({cause}). Check the name and the network, or give --backbone an ONNX file"
        ) from None


def config_file(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source, CONFIG_FILE)
    with _asking_hub(source, CONFIG_FILE):
        return Path(hub.hf_hub_download(source, CONFIG_FILE))


@contextmanager
def open_weights(source: str) -> Iterator[Weights]:
    """From the hub, only the tensors that are read are downloaded: not a text tower, for one."""
    own = Path(source, WEIGHTS_FILE)
    path = own if Path(source).is_dir() else hub.try_to_load_from_cache(source, WEIGHTS_FILE)
    if isinstance(path, str | Path):
        with safe_open(path, "np") as file:
            yield lambda name: file.get_tensor(name).astype(np.float32)
        return
    with _asking_hub(source, WEIGHTS_FILE):
        tensors = hub.parse_safetensors_file_metadata(source, WEIGHTS_FILE).tensors
        remote = hub.HfFileSystem().open(f"{source}/{WEIGHTS_FILE}", cache_type="none")
        data_start = _LENGTH_BYTES + int.from_bytes(remote.read(_LENGTH_BYTES), "little")

    def download(name: str) -> NDArray[np.float32]:
        tensor = tensors[name]
        start, end = tensor.data_offsets
        with _asking_hub(source, WEIGHTS_FILE):
            remote.seek(data_start + start)
            data = remote.read(end - start)
        return np.frombuffer(data, _TYPES[tensor.dtype]).reshape(tensor.shape).astype(np.float32)

    with remote:
        yield download
