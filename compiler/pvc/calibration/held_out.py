"""The accuracy of a model that `pvc train` made, on images that it was not trained on."""

from pathlib import Path

from pydantic import BaseModel, ValidationError


class _Training(BaseModel):
    """What is needed of `training.json`. Each recipe has one of the three figures."""

    accuracy: float | None = None
    map50: float | None = None
    mae: float | None = None
    held_out_images: list[int] | int

    @property
    def result(self) -> str | None:
        if self.map50 is not None:
            return f"had an mAP50 of {self.map50:.3f} on {self.held_out_images:,} held-out images"
        if self.mae is not None:
            return f"had a mean error of {self.mae:.4g} on {self.held_out_images:,} held-out images"
        if self.accuracy is not None and isinstance(self.held_out_images, list):
            return f"got {self.accuracy:.1%} of {sum(self.held_out_images):,} held-out images right"
        return None


def held_out_note(model: Path) -> str | None:
    """None for any other model. The calibration images beside this one are training images."""
    if model.name != "model.keras":
        return None
    try:
        training = _Training.model_validate_json(model.with_name("training.json").read_bytes())
    except (OSError, ValidationError):
        return None
    if training.result is None:
        return "No image was held out in training, so the model's accuracy is not known."
    return (
        f"In training, the float model {training.result}. `pvc eval` scores this build on the "
        "folder held-out."
    )
