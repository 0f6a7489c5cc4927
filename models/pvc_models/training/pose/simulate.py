"""`pvc pipe simulate --poses`: frames whose pose is known, with their annotations."""

from pathlib import Path
from typing import Any

import numpy as np

from pvc.common.progress import progress
from pvc.errors import Refusal
from pvc_host.pipe.annotations import Annotation, Outline, annotation_path, save_annotation
from pvc_host.pipe.estimate import pose_covariance
from pvc_host.pipe.results import save_picture
from pvc_host.pipe.survey import SIDE_RANGE_PX
from pvc_models.scenes.frame_folders import new_folder
from pvc_models.training.pose.random_frames import PoseFrame, random_frame

HELD_OUT_STREAM = 2**31  # no training seed is as large


def held_out_frame(seed: int, index: int, size: tuple[int, int], grey: bool = False) -> PoseFrame:
    """A frame that no training run has seen."""
    return random_frame(np.random.default_rng([HELD_OUT_STREAM, seed, index]), size, grey)


def true_annotation(frame: PoseFrame) -> Annotation:
    view, outline = frame.view, frame.marker_outline()
    return Annotation(
        state="done",
        diameter_mm=view.diameter_mm,
        camera=view.camera,
        vanishing_point_px=view.pose.vanishing_point(view.camera),
        offset=(view.pose.offset_x, view.pose.offset_y),
        pose_by="simulation",
        covariance=pose_covariance(1e-6, 1e-6).tolist(),
        roll_deg=frame.roll_deg,
        defects=[] if outline is None else [Outline(label="marker", outline=outline.tolist())],
    )


def write_frames(out: Path, count: int, seed: int, size: tuple[int, int]) -> dict[str, Any]:
    """Each frame, its annotation and, where a 19 mm marker shows, the marker's mask."""
    if min(size) < SIDE_RANGE_PX[0]:
        raise Refusal(f"a frame with a pose has at least {SIDE_RANGE_PX[0]} pixels a side")
    with new_folder(out) as draft:
        for index in progress(range(count), "Rendering", count):
            frame, path = held_out_frame(seed, index, size), draft / f"{index:06}.png"
            save_picture(path, frame.pixels)
            save_annotation(annotation_path(path), true_annotation(frame))
            if frame.mask is not None:
                white = np.dstack([frame.mask.astype(np.uint8) * np.uint8(255)] * 3)
                save_picture(path.with_suffix(".mask.png"), white)
    return {"frames": count, "width": size[0], "height": size[1], "seed": seed}
