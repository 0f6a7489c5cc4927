"""Features of one test card, as the models' own libraries compute them, to check pvc's converters.

To make the stored values again, run this file where torch, transformers and timm are installed.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np

STORED = Path(__file__).with_suffix(".json")
KEPT = 128  # the first so many values of each vector


# Keras and timm pad a strided layer alike only if its input is odd, as each is from this size.
ODD_SIDE = 193


def card(side=224):
    """RGB pixels: a striped disc and a square on a gradient."""
    y, x = np.mgrid[:224, :224]
    pixels = np.stack([60 + x // 2, 200 - y // 2, 90 + (x + y) // 4], -1)
    disc = np.hypot(x - 95, y - 120) < 60
    pixels[disc] = np.where((x + 2 * y)[disc, None] // 12 % 2, (220, 40, 30), (250, 220, 60))
    pixels[30:80, 150:205] = (20, 40, 160)
    return pixels[:side, :side].astype(np.uint8)


def similarity(name, features):
    """The cosine between these features of the card and the reference's."""
    ours, theirs = np.ravel(features)[:KEPT], json.loads(STORED.read_text())[name]
    return ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)


def hub_folder(name):
    """The folder with a model's files. The test is skipped where they cannot be downloaded."""
    import pytest
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
        return Path(hf_hub_download(name, "model.safetensors")).parent
    except OSError as error:
        pytest.skip(f"Hugging Face does not give {name}: {error}")


def _from_transformers(name):
    import transformers
    from huggingface_hub import hf_hub_download

    scaling = json.loads(Path(hf_hub_download(name, "preprocessor_config.json")).read_text())
    kind = transformers.SiglipVisionModel if "siglip" in name else transformers.Dinov2Model
    model = kind.from_pretrained(name).eval()
    return model(_normalised(card(), scaling["image_mean"], scaling["image_std"])).pooler_output


def _from_timm(name):
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    image = card()
    if "mobilenetv2" in name:  # pvc's networks take 0..1, so their first layer pads with black
        image = np.pad(card(ODD_SIDE), [(1, 1), (1, 1), (0, 0)])
        model.conv_stem.padding = (0, 0)
    pixels = _normalised(image, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return model.forward_head(model.forward_features(pixels), pre_logits=True)


def _normalised(pixels, mean, deviation):
    import torch

    return torch.tensor((pixels / 255 - mean) / deviation).float().permute(2, 0, 1)[None]


def main():
    entries = {"made with": {name: version(name) for name in ("torch", "transformers", "timm")}}
    for name in (
        "google/siglip2-base-patch16-224",
        "facebook/dinov2-small",
        "timm/mobilenetv3_large_100.ra_in1k",
        "timm/mobilenetv2_100.ra_in1k",
    ):
        features = (_from_timm if name.startswith("timm/") else _from_transformers)(name)
        entries[name] = [round(value, 4) for value in features[0, :KEPT].tolist()]
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
