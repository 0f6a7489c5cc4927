"""The accuracy of a model that `pvc train` made, on images that it was not trained on."""

from pathlib import Path

from pydantic import BaseModel, ValidationError


class _Training(BaseModel):
    """What is needed of a classifier's `training.json`."""

    accuracy: float | None
    held_out_images: list[int]


def held_out_note(model: Path) -> str | None:
    """None for any other model. The calibration images beside this one are training images."""
    if model.name != "model.keras":
        return None
    try:
        training = _Training.model_validate_json(model.with_name("training.json").read_bytes())
    except (OSError, ValidationError):
        return None
    if training.accuracy is None:
        return "No image was held out in training, so the model's accuracy is not known."
    return (
        f"In training, the float model got {training.accuracy:.1%} of "
        f"{sum(training.held_out_images):,} held-out images right. `pvc eval` scores this build "
        "on the folder held-out."
    )
