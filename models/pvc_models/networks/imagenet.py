"""ImageNet weights for the MobileNets. They are downloaded once, and then cached."""

import sys
from contextlib import redirect_stdout

import numpy as np

from pvc.errors import Refusal
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.classifiers import mobilenet_body
from pvc_models.type_aliases import Floats, KerasModel

HUB_REPOSITORY = "timm/mobilenetv2_100.ra_in1k"
KERAS_WIDTHS = {"mobilenet-v1": (0.25, 0.5, 0.75, 1.0), "mobilenet-v2": (0.35, 0.5, 0.75, 1.0)}
_BLOCKS_BY_STAGE = (1, 2, 3, 4, 3, 3, 1)
_TIMM_MEAN, _TIMM_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TIMM_EPSILON = 1e-5
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def load_imagenet_weights(network: KerasModel, architecture: Architecture) -> None:
    widths = KERAS_WIDTHS[architecture.family]
    if architecture.width not in widths:
        listed = ", ".join(map(str, widths))
        raise Refusal(f"ImageNet weights exist for {architecture.family} at the widths {listed}")
    from_hub = (architecture.family, architecture.width) == ("mobilenet-v2", 1.0)
    try:
        weights = _timm_weights() if from_hub else _keras_weights(architecture)
    except Exception as error:  # Keras reports a failed download as a bare Exception
        raise Refusal(
            f"the ImageNet weights could not be fetched ({error}): "
            "check the connection, or train --from scratch"
        ) from None
    mean, std = (_TIMM_MEAN, _TIMM_STD) if from_hub else ((0.5,) * 3, (0.5,) * 3)
    stem, stem_norm = list(weights)[:2]
    # The stem takes on the pixels' normalisation, so that this network takes 0..1 as all do.
    kernel = weights[stem][0] / np.array(std, np.float32)[:, None]
    weights[stem_norm][2] += np.einsum("hwio,i->o", kernel, np.array(mean, np.float32))
    grey = network.input_shape[-1] == 1
    weights[stem] = [kernel.sum(axis=2, keepdims=True) if grey else kernel]
    for layer in (layer for layer in network.layers if layer.name in weights):
        layer.set_weights(weights[layer.name])
        if from_hub and hasattr(layer, "epsilon"):
            layer.epsilon = _TIMM_EPSILON


def _keras_weights(architecture: Architecture) -> dict[str, list[Floats]]:
    with redirect_stdout(sys.stderr):
        body = mobilenet_body(architecture, input_shape=(128, 128, 3), weights="imagenet")
    return {layer.name: layer.get_weights() for layer in body.layers if layer.weights}


def _timm_weights() -> dict[str, list[Floats]]:
    """timm's MobileNetV2, under the names and in the layouts of Keras's."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    tensors = load_file(hf_hub_download(HUB_REPOSITORY, "model.safetensors"))
    weights: dict[str, list[Floats]] = {}

    def copy(name: str, norm: str, source: str, source_norm: str) -> None:
        order = (2, 3, 0, 1) if name.endswith("depthwise") else (2, 3, 1, 0)
        weights[name] = [tensors[f"{source}.weight"].transpose(order)]
        weights[norm] = [tensors[f"{source_norm}.{part}"].copy() for part in _NORM_PARTS]

    copy("Conv1", "bn_Conv1", "conv_stem", "bn1")
    blocks = [f"blocks.{s}.{b}" for s, count in enumerate(_BLOCKS_BY_STAGE) for b in range(count)]
    for index, block in enumerate(blocks):
        parts = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
        if index == 0:
            parts = {"depthwise": "conv_dw", "project": "conv_pw"}
        for number, (part, source) in enumerate(parts.items(), 1):
            name = f"block_{index}_{part}" if index else f"expanded_conv_{part}"
            copy(name, f"{name}_BN", f"{block}.{source}", f"{block}.bn{number}")
    copy("Conv_1", "Conv_1_bn", "conv_head", "bn2")
    return weights
