"""MobileNetV3-Large in timm's layout: the backbone of the published method."""

from typing import Any

import numpy as np
import onnx

from pvc_host.station.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from pvc_host.station.backbone.onnx_writer import OnnxWriter, Weights

# Each stage after the first: its blocks, first stride, activation, and whether it has
# squeeze-and-excitation.
_STAGES = (
    (2, 2, "Relu", False),
    (3, 2, "Relu", True),
    (4, 2, "HardSwish", False),
    (2, 1, "HardSwish", True),
    (3, 2, "HardSwish", True),
)
_PATCH_STAGES = (3, 4)  # those with a stride of 16


def mobilenet_v3(weights: Weights, config: dict[str, Any]) -> list[onnx.ModelProto]:
    net = OnnxWriter(224, patch=16)
    scaling = {"mean": IMAGENET_MEAN, "std": IMAGENET_DEVIATION} | config.get("pretrained_cfg", {})

    def convolve(x: str, name: str, norm: str, stride: int = 1) -> str:
        kernel = weights(f"{name}.weight")
        gain = weights(f"{norm}.weight") / np.sqrt(weights(f"{norm}.running_var") + 1e-5)
        bias = weights(f"{norm}.bias") - gain * weights(f"{norm}.running_mean")
        return net.add(
            "Conv",
            x,
            kernel * gain[:, None, None, None],
            bias,
            strides=[stride] * 2,
            pads=[kernel.shape[-1] // 2] * 4,
            group=len(kernel) if name.endswith("_dw") else 1,
        )

    def dense(x: str, name: str) -> str:
        return net.add("Conv", x, weights(f"{name}.weight"), weights(f"{name}.bias"))

    def squeeze_excite(x: str, name: str) -> str:
        y = net.add("Relu", dense(net.add("GlobalAveragePool", x), f"{name}.conv_reduce"))
        y = net.add("HardSigmoid", dense(y, f"{name}.conv_expand"), alpha=1 / 6)
        return net.add("Mul", x, y)

    x = net.add("Transpose", net.pixels(scaling["mean"], scaling["std"]), perm=[0, 3, 1, 2])
    x = net.add("HardSwish", convolve(x, "conv_stem", "bn1", stride=2))
    y = net.add("Relu", convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = net.add("Add", x, convolve(y, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))
    patches = []
    for stage, (count, stride, activation, excited) in enumerate(_STAGES, start=1):
        for index in range(count):
            block = f"blocks.{stage}.{index}"
            y = net.add(activation, convolve(x, f"{block}.conv_pw", f"{block}.bn1"))
            y = convolve(y, f"{block}.conv_dw", f"{block}.bn2", 1 if index else stride)
            y = net.add(activation, y)
            y = convolve(
                squeeze_excite(y, f"{block}.se") if excited else y,
                f"{block}.conv_pwl",
                f"{block}.bn3",
            )
            x = net.add("Add", x, y) if index else y
        if stage in _PATCH_STAGES:
            rows = net.add("Transpose", net.reshape(x, 0, 0, -1), perm=[0, 2, 1])
            patches.append(rows)
        if stage == _PATCH_STAGES[-1]:
            net.cut(x, patches)
    x = net.add("HardSwish", convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1"))
    return net.finish(net.add("HardSwish", dense(net.add("GlobalAveragePool", x), "conv_head")))
