"""The preprocessing of a build: from the settings, or from what the model tells. Never a guess."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pvc.common.diagnostics import Diagnostics
from pvc.common.units import format_range, format_shape
from pvc.errors import Refusal
from pvc.formats.pixel_keys import PixelKeys
from pvc.ir.graph import Shape
from pvc.project.settings import Settings
from pvc.runtime.app import TensorSpec
from pvc.vision import Preprocessing

_SMALLEST_SIDE = 16
_WHOLE_RANGE, _DULL_RANGE = 0.95, 0.55
# Of the 256 grey levels, how many reach the model: perhaps too few, too few, and no picture at all.
_DOUBTFUL_LEVELS, _FEW_LEVELS, _FEWEST_LEVELS = 140, 64, 16
_MOST_CLIPPED = 0.4  # of the levels; mistaking -1:1 for 0:1 clips half


@dataclass(frozen=True)
class Scaling:
    """A way in which training commonly turns pixels into numbers."""

    pixel_range: tuple[float, float]
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def on(self, spec: Preprocessing) -> Preprocessing:
        return replace(spec, pixel_range=self.pixel_range, mean=self.mean, std=self.std)


_PLAIN = [Scaling(ends) for ends in ((0, 1), (-1, 1), (0, 255), (-128, 127), (-0.5, 0.5))]
_IMAGENET = Scaling((0, 1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CAFFE = Scaling((0, 255), (103.939, 116.779, 123.68))
_MNIST = Scaling((0, 1), (0.1307,), (0.3081,))


def usual_preprocessings(spec: Preprocessing) -> list[Preprocessing]:
    """`spec` with each common scaling."""
    usual = [scaling.on(spec) for scaling in _PLAIN]
    if spec.channels == 1:
        return [*usual, _MNIST.on(spec)]
    return [*usual, _IMAGENET.on(spec), replace(_CAFFE.on(spec), channel_order="bgr")]


def as_flags(spec: Preprocessing) -> str:
    flags = [f"--pixel-range {format_range(spec.pixel_range)}"]
    for key in ("mean", "std", "region"):
        if (values := getattr(spec, key)) != getattr(Preprocessing, key):
            flags.append(f"--{key} " + ",".join(f"{value:g}" for value in values))
    for key in ("channel_order", "resize", "binarize"):
        if getattr(spec, key) != getattr(Preprocessing, key):
            flags.append(f"--{key.replace('_', '-')} {getattr(spec, key)}")
    return " ".join(flags)


def image_shape(inputs: Sequence[TensorSpec]) -> Shape | None:
    """Height, width and channels, if the model's one input can hold a picture."""
    match [end.shape for end in inputs]:
        case [(1, height, width, 1 | 3 as channels)] if min(height, width) > 1:
            return height, width, channels
        case [(1, height, width)] if min(height, width) >= _SMALLEST_SIDE:
            return height, width, 1
    return None


def _real_range(end: TensorSpec) -> tuple[float, float]:
    limits = np.iinfo(np.dtype(end.dtype))
    low, high = end.encoding.decode([limits.min, limits.max])
    return float(low), float(high)


def _told_by_quantization(spec: Preprocessing, end: TensorSpec) -> Preprocessing | None:
    """An input's range was calibrated on training's pixels, so it lies just inside theirs."""
    if end.encoding.is_float:
        return None
    low, high = _real_range(end)

    def overlap(candidate: Preprocessing) -> float:
        levels = candidate.levels()
        slack = 0.02 * np.ptp(levels)
        if low < levels.min() - slack or high > levels.max() + slack:
            return 0.0
        share = float((high - low) / np.ptp(levels))
        # Dull images fill a plain range from black upwards. Any other part of one could as well be
        # pixels less a mean, so it tells nothing.
        is_dull = candidate.mean == (0.0,) and low < levels.min() + slack
        return share if share > (_DULL_RANGE if is_dull else _WHOLE_RANGE) else 0.0

    best = max(usual_preprocessings(spec), key=overlap)
    return best if overlap(best) else None


ASK_FOR_RANGE = (
    "the model does not tell what black and white were in its training; give --pixel-range, "
    "such as 0:1, -1:1 or 0:255, with --mean and --std if training used them"
)


class Pixels:
    """What is known of a model's pixels. The settings win over what the model's file tells."""

    def __init__(
        self, settings: Settings, told: Mapping[str, Any], inputs: Sequence[TensorSpec]
    ) -> None:
        self.given = {
            key: value
            for key in PixelKeys.model_fields
            if (value := getattr(settings, key)) is not None
        }
        told = {
            key: value
            for key, value in told.items()
            if key in PixelKeys.model_fields and value is not None
        }
        if self.given.get("pixel_range") not in (None, told.get("pixel_range")):
            # The file's mean and deviation go with its own range.
            told = {key: value for key, value in told.items() if key not in ("mean", "std")}
        known = {**told, **self.given}
        self.stated = frozenset(known)
        self._usual: set[str] = set()
        self.has_range = "pixel_range" in known
        self.is_image = bool(self.given) or settings.input == "image"
        shape = None if settings.input == "array" else image_shape(inputs)
        # Defaults stand in for what is not known.
        self.draft = Preprocessing(shape[0], shape[1], shape[2], **known) if shape else None
        if self.is_image and shape is None:
            flag = next(iter(self.given), "input image").replace("_", "-")
            takes = ", ".join(format_shape(end.shape) for end in inputs)
            raise Refusal(
                f"{settings.model}: --{flag} is for a model with one image input, 1xHxWx1 or "
                f"1xHxWx3, and this one takes {'arrays' if settings.input == 'array' else takes}"
            )
        if self.given.keys() & {"mean", "std"} and not self.has_range:
            raise Refusal(
                "--mean and --std apply after --pixel-range, so give that too: 0:1 for a mean such "
                "as 0.485, or 0:255 for one such as 123.68"
            )

    def default_to(self, usual: Mapping[str, Any]) -> None:
        """Take a task's usual keys, such as a detector's letterbox, where nothing else is said."""
        self._usual = usual.keys() - self.stated
        if self.draft:
            self.draft = replace(self.draft, **{key: usual[key] for key in self._usual})

    def _as_told(self, spec: Preprocessing) -> str:
        return as_flags(replace(spec, **{key: getattr(Preprocessing, key) for key in self._usual}))

    def settle(self, end: TensorSpec, diagnostics: Diagnostics) -> Preprocessing | None:
        """The preprocessing for the finished model's input, or None if it takes no image."""
        draft = self.draft
        if draft is None:
            return None
        if self.has_range:
            if "pixel_range" not in self.given:
                diagnostics.notes.append(
                    f"The model's file tells its pixels: {self._as_told(draft)}."
                )
            _check_fit(draft, end, diagnostics)
            return draft
        if not (self.is_image or _is_shaped_like_a_picture(draft)):
            return None
        if told := _told_by_quantization(draft, end):
            told = replace(told, **self.given)
            low, high = _real_range(end)
            if high - low > _WHOLE_RANGE * np.ptp(told.levels()):
                diagnostics.notes.append(
                    f"The input's quantisation tells its pixels: {self._as_told(told)}."
                )
            else:
                diagnostics.warnings.append(
                    f"The input's quantisation, {low:.3g} to {high:.3g}, suggests "
                    f"{self._as_told(told)}, which is used. Give the flag to confirm or correct it."
                )
        elif self.is_image:
            raise Refusal(ASK_FOR_RANGE)
        else:
            diagnostics.warnings.append(
                f"This build takes arrays and has no camera: {ASK_FOR_RANGE}."
            )
        return told


def _is_shaped_like_a_picture(spec: Preprocessing) -> bool:
    """One channel that is narrow or long is likelier a spectrogram or a time series."""
    short, long = sorted((spec.height, spec.width))
    return spec.channels == 3 or (short >= _SMALLEST_SIDE and long <= 2 * short)


def _check_fit(spec: Preprocessing, end: TensorSpec, diagnostics: Diagnostics) -> None:
    """A stated range that the input clips, or barely uses, is not the one of training."""
    if end.encoding.is_float:
        return
    steps = max(len(np.unique(row)) for row in end.encoding.encode(spec.levels()))
    told = _told_by_quantization(spec, end)
    low, high = _real_range(end)
    text = (
        f"With {as_flags(spec)}, only {steps} of the 256 grey levels reach the model, whose input "
        f"takes {low:.3g} to {high:.3g}."
    )
    rival = told if told and _span(told) != _span(spec) else None
    advice = (
        f"The input's quantisation suggests {as_flags(rival)}."
        if rival
        else "Give the --pixel-range, --mean and --std of its training."
    )
    # An input that fills a whole usual range was not calibrated on dull images of a wider one.
    is_whole = rival is not None and high - low > _WHOLE_RANGE * np.ptp(rival.levels())
    clipped = np.mean((spec.levels() < low) | (spec.levels() > high))
    if steps < _FEWEST_LEVELS or (is_whole and clipped > _MOST_CLIPPED):
        raise Refusal(f"{text} {advice}")
    if steps < (_DOUBTFUL_LEVELS if rival else _FEW_LEVELS):
        diagnostics.warnings.append(f"{text} {advice}")


def _span(spec: Preprocessing) -> tuple[float, float]:
    levels = spec.levels()
    return float(levels.min()), float(levels.max())
