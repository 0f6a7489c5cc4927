"""Annotated real frames as training examples."""

from pathlib import Path

from pvc.errors import Refusal
from pvc_host.pipe.annotations import annotated_sources
from pvc_host.pipe.survey import read_annotated
from pvc_host.pipe.virtual_camera import SmallFrame, to_grey
from pvc_models.training.pose.examples import Example

HELD_OUT_SHARE = 0.2


def read_examples(folder: Path, grey: bool) -> list[Example]:
    """The checked frames of the images and videos in and below `folder`, in order."""
    examples = []
    for source in annotated_sources(folder):
        for still in read_annotated(source):
            if (saved := still.annotation) and saved.state != "draft":
                frame = SmallFrame.of(to_grey(still.pixels) if grey else still.pixels, saved.camera)
                pose = saved.estimate.pose if saved.state == "done" else None
                examples.append(Example(frame, pose))
    if not any(example.pose for example in examples):
        raise Refusal(
            f"{folder}: no frame has a checked pose: open it with `pvc pipe annotate`, and press "
            "Enter on each frame whose rings are right"
        )
    return examples


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The last fifth is held out whole, since neighbouring frames are nearly the same picture."""
    kept = len(examples) - int(HELD_OUT_SHARE * len(examples))
    return examples[:kept], examples[kept:]
