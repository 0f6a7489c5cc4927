"""The layers of Keras 1, under the names and with the settings that Keras 2 gave them."""

from typing import Any

from pvc.ir.ops.base import require

_KEYS = {
    "bias": "use_bias",
    "border_mode": "padding",
    "subsample": "strides",
    "subsample_length": "strides",
    "atrous_rate": "dilation_rate",
    "pool_length": "pool_size",
    "stride": "strides",
    "length": "size",
    "concat_axis": "axis",
}
# These matter only in training, or follow from the shapes of the weights.
_NO_EFFECT = (
    "init",
    "nb_filter",
    "nb_row",
    "nb_col",
    "filter_length",
    "output_dim",
    "input_length",
)
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
}


def upgraded(kind: str, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    new = {_KEYS.get(key, key): value for key, value in config.items() if key not in _NO_EFFECT}
    order = new.pop("dim_ordering", "tf")
    require(order == "tf", "it is from Keras 1 with its channels first. Save it from Keras 2")
    if kind == "BatchNormalization":
        require(new.pop("mode", 0) == 0, "its batch normalisation uses each batch's own statistics")
        new |= {"scale": True, "center": True}
    if kind == "Merge" and str(config.get("mode")) in _MERGES:
        return _MERGES[config["mode"]], {"name": new.get("name"), "axis": new.get("axis")}
    return kind.removeprefix("Atrous"), new
