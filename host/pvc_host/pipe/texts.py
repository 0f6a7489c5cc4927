"""How sizes, flags, lenses and times are worded, alike in tables, pictures, pages and reports."""

from collections.abc import Mapping
from typing import Any

from pvc_host.pipe.camera import Camera

SIZES = {"area": "mm2", "length": "mm", "width": "mm"}
FLAGS = {
    "no_pipe": "No pipe is seen in the frame, so there is no size.",
    "too_dark": "The frame is too dark to give a size.",
    "too_far": "It is too far down the pipe to give a size.",
    "cut_off": "It runs out of the frame, so it may be larger than measured.",
    "few_pixels": "It is under about 3 pixels thick, so its area and width are rough.",
    "doubtful_pose": "The camera's place in the pipe is in doubt, so the sizes may be far off.",
    "travel_lost": "The wall was lost on the way, so a part of the distance is a guess.",
}
STATES = {
    "new": "not looked at",
    "draft": "not checked",
    "done": "checked",
    "no_pipe": "no pipe",
    "masked": "from a mask",
    "broken": "broken annotation",
}


def size_text(defect: Mapping[str, Any], name: str, sign: str = "±") -> str:
    """One of a defect's `SIZES` with its uncertainty, and without its unit."""
    value, spread = defect[f"{name}_{SIZES[name]}"], defect[f"{name}_uncertainty_{SIZES[name]}"]
    if value is None:
        return "-"
    digits = 2 if spread < 0.3 else 1 if spread < 10 else 0
    is_mean = name == "width" and defect["shape"] == "line"
    bound = "at least " if "cut_off" in defect["flags"] and not is_mean else ""
    return f"{bound}{value:.{digits}f} {sign} {spread:.{digits}f}"


def flags_text(defect: Mapping[str, Any]) -> str:
    return ", ".join(defect["flags"]).replace("_", " ")


def time_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 2), 60)
    return f"{minutes:.0f}:{rest:05.2f}"


def describe_lens(camera: Camera) -> str:
    kind = "calibrated lens" if camera.distortion else "lens"
    medium = "under water" if camera.is_wet else "in air"
    return f"{camera.in_air.fov_deg:.1f} degree {kind} {medium}"
