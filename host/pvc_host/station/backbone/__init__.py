"""Pretrained networks that turn a picture of an object into features."""

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
SMALL_BACKBONE = "facebook/dinov2-small"
PUBLISHED_BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
