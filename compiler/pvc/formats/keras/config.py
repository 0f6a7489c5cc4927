"""The keys of a Keras layer's config, with their types. Keras 2 and 3 share them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from pvc.formats.validate import Count, Integer, Positive

_Sizes = Positive | list[Positive]
_Padding = Annotated[
    Literal["same", "valid", "causal"], BeforeValidator(lambda text: str(text).lower())
]
_Shape = list[Count | None] | None
Border = Count | list[Count | list[Count]]

# These matter only in training, or follow from the shapes of the weights.
_NO_EFFECT = [
    "name",
    "input_shape",
    "input_dim",
    "input_dtype",
    "autocast",
    "dynamic",
    "seed",
    "units",
    "output_shape",
    "filters",
    "kernel_size",
    "groups",
    "depth_multiplier",
    "shared_axes",
    "lora_rank",
    "lora_alpha",
    "momentum",
    "renorm_momentum",
    "renorm_clipping",
    "synchronized",
    "fused",
    "virtual_batch_size",
    "fill_mode",
    "fill_value",
    "bounding_box_format",
]
TRAINING_SUFFIXES = ("_initializer", "_regularizer", "_constraint")

CONFIG_TYPES: dict[str, Any] = {
    **dict.fromkeys(_NO_EFFECT, Any),
    **dict.fromkeys(("activation", "dtype", "input_layers", "output_layers"), Any),
    **dict.fromkeys(("trainable", "use_bias", "center", "keepdims", "invert"), bool | None),
    **dict.fromkeys(("crop_to_aspect_ratio", "pad_to_aspect_ratio", "antialias"), bool | None),
    **dict.fromkeys(("renorm", "rms_scaling", "normalize"), bool | None),
    **dict.fromkeys(("batch_shape", "batch_input_shape", "build_input_shape"), _Shape),
    **dict.fromkeys(("dilation_rate", "pool_size", "size"), _Sizes),
    **dict.fromkeys(("height", "width", "n"), Positive),
    **dict.fromkeys(("alpha", "epsilon"), float),
    **dict.fromkeys(("negative_slope", "max_value", "threshold"), float | None),
    **dict.fromkeys(("scale", "offset", "mean", "variance"), Any),
    **dict.fromkeys(("target_shape", "dims"), list[Integer]),
    **dict.fromkeys(("interpolation", "function", "equation"), str),
    "axis": Integer | list[Integer] | None,
    "axes": Integer | list[Integer],
    "bias_axes": str | None,
    "constants": dict[Count, Any],
    "cropping": Border,
    "data_format": Literal["channels_last", "channels_first"] | None,
    "node_def": dict[str, Any],
    "output_padding": Count | list[Count] | None,
    "padding": _Padding | Border,
    "strides": _Sizes | None,
}
