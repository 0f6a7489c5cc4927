"""The vision transformers SigLIP and DINOv2, with their matrix products in 8-bit integers."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from pvc_host.station.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from pvc_host.station.backbone.onnx_writer import OnnxWriter, Weights

Floats = NDArray[np.float32]
WeightAndBias = tuple[Floats, Floats]  # the weight is a matrix, or a normalisation's gain
# Without VNNI, x86 adds pairs of products in 16 bits. Weights within ±64 cannot overflow that.
_WEIGHT_LIMIT = 64
_TINY = np.float32(1e-12)


class _Transformer(OnnxWriter):
    def __init__(
        self, weights: Weights, side: int, patch: int, heads: int, gelu: str = "none"
    ) -> None:
        super().__init__(side, patch)
        self.weights, self.heads, self.gelu = weights, heads, gelu

    def layer(self, name: str) -> WeightAndBias:
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def norm(self, x: str, name: str) -> str:
        return self.add("LayerNormalization", x, *self.layer(name), epsilon=1e-6)

    def blocks(self, x: str, count: int, block: Callable[[str, int], str]) -> str:
        """Patches are taken after one third and two thirds of them. Later ones blur their place."""
        patches = []
        for index in range(count):
            x = block(x, index)
            if index + 1 in (count // 3, 2 * count // 3):
                patches.append(self.add("Identity", x))
            if index + 1 == 2 * count // 3:
                self.cut(x, patches)
        return x

    def dense(self, x: str, layer: WeightAndBias) -> str:
        """Each token is scaled by its own peak first: a few are far larger than all the rest."""
        matrix, bias = layer
        steps = np.abs(matrix).max(axis=1) / _WEIGHT_LIMIT + _TINY
        levels = np.round(matrix.T / steps).astype(np.int8)
        peak = self.add("Add", self.add("ReduceMax", self.add("Abs", x), np.array([-1])), _TINY)
        x = self.add("Div", x, peak)
        y = self.add("DynamicQuantizeMatMul", x, levels, steps, domain="com.microsoft")
        return self.add("Add", self.add("Mul", y, peak), bias)

    def attend(self, *query_key_value: str | Floats) -> str:
        return self.add(
            "MultiHeadAttention", *query_key_value, num_heads=self.heads, domain="com.microsoft"
        )

    def attention(
        self, x: str, norm: str, inputs: Iterable[WeightAndBias], output: WeightAndBias
    ) -> str:
        y = self.norm(x, norm)
        y = self.attend(*(self.dense(y, layer) for layer in inputs))
        return self.add("Add", x, self.dense(y, output))

    def feed_forward(self, x: str, norm: str, first: WeightAndBias, second: WeightAndBias) -> str:
        y = self.add("Gelu", self.dense(self.norm(x, norm), first), approximate=self.gelu)
        return self.add("Add", x, self.dense(y, second))

    def patches(self, pixels: str, name: str, positions: Floats) -> str:
        """One token for each patch, with the learned positions resampled to this input size.

        Pillow's bicubic filter differs a little from PyTorch's. Stored features depend on it.
        """
        kernel, bias = self.layer(name)
        patch = kernel.shape[-1]
        grid, trained = self.side // patch, math.isqrt(len(positions))
        planes = [
            np.asarray(Image.fromarray(plane).resize((grid, grid), Image.Resampling.BICUBIC))
            for plane in positions.T.reshape(-1, trained, trained)
        ]
        x = self.add("Transpose", pixels, perm=[0, 3, 1, 2])
        x = self.add("Conv", x, kernel, bias, strides=[patch, patch])
        x = self.add("Add", x, self._fitted(np.stack(planes)[None], x))
        x = self.reshape(x, 1, len(kernel), -1)
        return self.add("Transpose", x, perm=[0, 2, 1])

    def _fitted(self, positions: Floats, x: str) -> str:
        """The positions for a smaller grid: the middle rows and columns are left out.

        Each patch then keeps the neighbours that it had in training. With SigLIP, that stays much
        nearer to the full-size features than resampling does.
        """
        grid = self.add("Gather", self.add("Shape", x), np.int64(2))
        index = self.add("Range", np.int64(0), grid, np.int64(1))
        skipped = self.add("Add", index, self.add("Sub", np.int64(positions.shape[2]), grid))
        first_half = self.add("Less", index, self.add("Div", grid, np.int64(2)))
        index = self.add("Where", first_half, index, skipped)
        return self.add("Gather", self.add("Gather", positions, index, axis=2), index, axis=3)

    def class_token(self, x: str, norm: str) -> str:
        return self.norm(self.add("Gather", x, np.array([0]), axis=1), norm)


def _thirds(matrix: Floats, bias: Floats) -> list[WeightAndBias]:
    return list(zip(np.split(matrix, 3), np.split(bias, 3), strict=True))


def siglip(weights: Weights, config: dict[str, Any]) -> list[onnx.ModelProto]:
    vision = {"image_size": 224, "patch_size": 16}
    vision |= {"num_attention_heads": 12, "num_hidden_layers": 12} | config["vision_config"]
    net = _Transformer(
        lambda name: weights(f"vision_model.{name}"),
        vision["image_size"],
        vision["patch_size"],
        vision["num_attention_heads"],
        gelu="tanh",
    )
    positions = net.weights("embeddings.position_embedding.weight")
    x = net.patches(net.pixels([0.5], [0.5]), "embeddings.patch_embedding", positions)

    def encode(x: str, index: int) -> str:
        block = f"encoder.layers.{index}"
        *inputs, output = (net.layer(f"{block}.self_attn.{p}_proj") for p in ("q", "k", "v", "out"))
        x = net.attention(x, f"{block}.layer_norm1", inputs, output)
        first, second = net.layer(f"{block}.mlp.fc1"), net.layer(f"{block}.mlp.fc2")
        return net.feed_forward(x, f"{block}.layer_norm2", first, second)

    x = net.norm(net.blocks(x, vision["num_hidden_layers"], encode), "post_layernorm")

    # One learned query pools the tokens.
    packed = (net.weights(f"head.attention.in_proj_{part}") for part in ("weight", "bias"))
    (matrix, bias), key, value = _thirds(*packed)
    query = net.weights("head.probe") @ matrix.T + bias
    x = net.attend(query, net.dense(x, key), net.dense(x, value))
    x = net.dense(x, net.layer("head.attention.out_proj"))
    first, second = net.layer("head.mlp.fc1"), net.layer("head.mlp.fc2")
    return net.finish(net.feed_forward(x, "head.layernorm", first, second))


def dinov2(weights: Weights, config: dict[str, Any]) -> list[onnx.ModelProto]:
    net = _Transformer(weights, 224, config["patch_size"], config["num_attention_heads"])

    def scaled(name: str, scale: str) -> WeightAndBias:
        (matrix, bias), gain = net.layer(name), weights(f"{scale}.lambda1")
        return matrix * gain[:, None], bias * gain

    positions = weights("embeddings.position_embeddings")[0]
    pixels = net.pixels(IMAGENET_MEAN, IMAGENET_DEVIATION)
    x = net.patches(pixels, "embeddings.patch_embeddings.projection", positions[1:])
    x = net.add("Concat", weights("embeddings.cls_token") + positions[0], x, axis=1)

    def encode(x: str, index: int) -> str:
        block = f"encoder.layer.{index}"
        inputs = [net.layer(f"{block}.attention.attention.{p}") for p in ("query", "key", "value")]
        output = scaled(f"{block}.attention.output.dense", f"{block}.layer_scale1")
        x = net.attention(x, f"{block}.norm1", inputs, output)
        second = scaled(f"{block}.mlp.fc2", f"{block}.layer_scale2")
        return net.feed_forward(x, f"{block}.norm2", net.layer(f"{block}.mlp.fc1"), second)

    x = net.blocks(x, config["num_hidden_layers"], encode)
    return net.finish(net.class_token(x, "layernorm"))
