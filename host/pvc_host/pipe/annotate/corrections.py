"""Writes the flags of `annotate` into earlier annotations, so that all commands see one truth."""

from collections.abc import Callable
from dataclasses import asdict, replace

from pvc_host.pipe.annotate.album import Album
from pvc_host.pipe.annotations import FORMAT, Annotation, readable_annotations, save_annotation
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import Estimate, PoseEstimator
from pvc_host.pipe.results import Record
from pvc_host.pipe.survey import Given, PosedFrame, locate
from pvc_host.pipe.texts import describe_lens


def pose_fields(estimate: Estimate, camera: Camera) -> Record:
    return {
        "format": FORMAT,
        "vanishing_point_px": estimate.pose.vanishing_point(camera),
        "offset": (estimate.pose.offset_x, estimate.pose.offset_y),
        "covariance": None if estimate.problem else estimate.covariance.tolist(),
        "oval": estimate.oval,
        "oval_error": estimate.oval_error,
        "doubts": estimate.doubts,
    }


def annotation_of(frame: PosedFrame) -> Annotation:
    """The frame's annotation, or a new one, with the frame's setup and pose."""
    still, saved, camera = frame.still, frame.still.annotation, frame.setup.camera
    values = saved.model_dump() if saved else {"pose_by": "model"}
    if (
        not saved
        or saved.is_estimate
        or not (frame.estimate.problem or camera.matches(saved.camera))
    ):
        values |= pose_fields(frame.estimate, camera)
    place = {"frame": still.index, "seconds": still.seconds}
    return Annotation.model_validate(values | asdict(frame.setup) | place)


def correct_annotations(album: Album, given: Given, estimator: PoseEstimator) -> list[str]:
    """Replace each value that all annotations share, and say what was done.

    The old flag then takes the change back. Values that differ from frame to frame could not be
    got back, so they stay, as does a roll that was set on the page.
    """
    entries = {entry.annotation_path: entry for entry in album.entries}
    saved = readable_annotations(entries)
    shared = Given().filled_from(list(saved.values()))
    roll = Given().filled_from([each for each in saved.values() if not each.roll_by]).roll_deg
    keeps_lens = len({describe_lens(each.camera) for each in saved.values()}) > 1
    fixes = Given(
        None if shared.diameter_mm is None else given.diameter_mm,
        None if keeps_lens else given.lens,
        None if roll is None else given.roll_deg,
        None if keeps_lens else given.underwater,
    )
    corrected = {}
    for path, old in saved.items():
        own = replace(fixes, roll_deg=None) if old.roll_by else fixes
        entry = entries[path]
        frame = (old.camera.width, old.camera.height), entry.name, entry.pixel_aspect
        if own.applied_to(old, *frame) != Given().applied_to(old, *frame):
            corrected[path] = annotation_of(locate(album.still(entry), own, estimator))
    for path, annotation in corrected.items():  # only now, so that a refusal changes nothing
        save_annotation(path, annotation)
    changes = {
        f"{name}: changed from {show(saved[path])} to {show(new)}"
        for path, new in corrected.items()
        for name, show in _SHOWN.items()
        if show(saved[path]) != show(new)
    }
    kept = {
        "diameter": given.diameter_mm != fixes.diameter_mm,
        "lens": (given.lens, given.underwater) != (fixes.lens, fixes.underwater),
        "roll": given.roll_deg != fixes.roll_deg,
    }
    return sorted(changes) + [
        f"{name}: the annotated frames each keep their own, and the flag is for new frames"
        for name, is_kept in kept.items()
        if saved and is_kept
    ]


_SHOWN: dict[str, Callable[[Annotation], str]] = {
    "diameter": lambda each: f"{each.diameter_mm:g} mm",
    "lens": lambda each: describe_lens(each.camera),
    "roll": lambda each: f"{each.roll_deg:g} degrees",
}
