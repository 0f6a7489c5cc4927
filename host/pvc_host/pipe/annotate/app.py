"""The page's server. Frames are known by their numbers, so no request can name a path."""

import base64
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import flask
import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe import draw
from pvc_host.pipe.annotate.album import Album, Entry
from pvc_host.pipe.annotations import Annotation, load_annotation, parse_annotation, save_annotation
from pvc_host.pipe.camera import Floats
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.measuring import measure_regions, sheet_holding
from pvc_host.pipe.results import Record, defect_record, encode_picture
from pvc_host.pipe.survey import Given, Located, Setting, Still, locate
from pvc_host.pipe.unwrap import unwrap
from pvc_host.web import create_app

_WALL_WIDTH_PX = 720
_POSE_KEYS = {"vanishing_point_px", "offset", "pose_by", "covariance"}


def create_page(album: Album, given: Given, estimator: PoseEstimator) -> flask.Flask:
    app = create_app(Path(__file__).with_name("static"), max_body_bytes=8_000_000)
    first = given.setting(album.still(album.entries[0]))
    saving = threading.Lock()

    def entry_at(number: int) -> Entry:
        if number >= len(album.entries):
            flask.abort(404, f"there is no frame {number}")
        return album.entries[number]

    def given_for(still: Still) -> Given:
        """A frame that has nothing else to go on was filmed as the first one was."""
        if still.annotation:
            return given
        lens = given.lens or first.lens
        return replace(given, diameter_mm=given.diameter_mm or first.diameter_mm, lens=lens)

    def sent(still: Still) -> Annotation:
        annotation = parse_annotation(flask.request.get_json(), "the annotation")
        if (annotation.camera.width, annotation.camera.height) != still.size:
            raise Refusal("the annotation is for a frame of another size")
        annotation.regions()
        return annotation.model_copy(update={"frame": still.index, "seconds": still.seconds})

    @app.errorhandler(OSError)
    def explain(error: OSError) -> tuple[Record, int]:
        return {"error": f"{error.filename}: {error.strerror}"}, 500

    @app.get("/frames")
    def frames() -> Record:
        listed = [{"name": entry.name, "state": _state(entry)} for entry in album.entries]
        return {"title": album.title, "frames": listed}

    @app.get("/frames/<int:number>/picture")
    def picture(number: int) -> flask.Response:
        jpeg = encode_picture(album.still(entry_at(number)).pixels, ".jpg")
        return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "no-store"})

    @app.get("/frames/<int:number>")
    def read(number: int) -> Record:
        still = album.still(entry_at(number))
        frame = locate(still, given_for(still), estimator)
        saved, annotation = still.annotation, _drafted(frame)
        if saved:
            kept = ["state", "defects", *([] if saved.is_estimate else _POSE_KEYS)]
            annotation = annotation.model_copy(update={key: getattr(saved, key) for key in kept})
        problem = frame.estimate.problem if annotation.is_estimate else None
        return {"annotation": annotation.model_dump(), "problem": draw.PROBLEMS.get(problem or "")}

    @app.put("/frames/<int:number>")
    def save(number: int) -> Record:
        entry = entry_at(number)
        annotation = sent(album.still(entry))
        with saving:
            load_annotation(entry.annotation_path)  # a file that cannot be read is not replaced
            save_annotation(entry.annotation_path, annotation)
        return {"state": annotation.state}

    @app.post("/frames/<int:number>/estimate")
    def estimate(number: int) -> Record:
        still = album.still(entry_at(number))
        setting = _setting(sent(still))
        frame = Located(still, setting, estimator(still.pixels, setting.camera))
        if frame.estimate.problem:
            raise Refusal(f"the model has no estimate: {draw.PROBLEMS[frame.estimate.problem]}")
        return _drafted(frame).model_dump(include=_POSE_KEYS)

    @app.post("/frames/<int:number>/preview")
    def preview(number: int) -> Record:
        still = album.still(entry_at(number))
        return _preview(still, sent(still))

    return app


def _state(entry: Entry) -> str:
    try:
        saved = load_annotation(entry.annotation_path)
    except Refusal:
        return "broken"
    return saved.state if saved else "new"


def _setting(annotation: Annotation) -> Setting:
    return Setting(
        annotation.camera, annotation.diameter_mm, annotation.focal_error, annotation.roll_deg
    )


def _drafted(frame: Located) -> Annotation:
    setting, pose = frame.setting, frame.estimate.pose
    return Annotation(
        diameter_mm=setting.diameter_mm,
        camera=setting.camera,
        focal_error=setting.focal_error,
        roll_deg=setting.roll_deg,
        vanishing_point_px=pose.vanishing_point(setting.camera),
        offset=(pose.offset_x, pose.offset_y),
        pose_by="model",
        covariance=None if frame.estimate.problem else frame.estimate.covariance.tolist(),
    )


def _preview(still: Still, annotation: Annotation) -> Record:
    """The guides over the frame, the unwrapped wall and the sizes, for an unsaved annotation."""
    frame = Located(still, _setting(annotation), annotation.estimate(annotation.camera))
    view, regions = frame.view, annotation.regions()
    defects = list(zip(regions, measure_regions(frame, regions), strict=True))
    sheet = sheet_holding(frame, defects, np.pi * view.diameter_mm / _WALL_WIDTH_PX)
    wall = unwrap(still.pixels, view, sheet)
    for region, found in defects:
        if found.area_mm2 is not None:
            draw.outline_on_wall(wall, view, sheet, region)
    jpeg = encode_picture(draw.with_rulers(wall, sheet), ".jpg")
    return {
        "rings": [_points(ring) for ring in draw.rings(view).values()],
        "hours": {h: _points(line) for h, line in draw.hour_lines(view, sheet.roll_deg).items()},
        "centre_line": _points(draw.centre_line(view)),
        "wall": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "defects": [defect_record(found) for _, found in defects],
    }


def _points(line: Floats) -> list[Any]:
    return [point if np.isfinite(point).all() else None for point in line.round(1).tolist()]
