"""The page's server. A frame is known by a fingerprint of its file.

So no request can name a path, and a tab that is left open cannot reach another folder's frames.
"""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

import flask
import numpy as np
from pydantic import BaseModel, ValidationError

from pvc.errors import Refusal
from pvc_host.pipe import draw
from pvc_host.pipe.annotate.album import Album, AlbumEntry
from pvc_host.pipe.annotate.corrections import annotation_of, pose_fields
from pvc_host.pipe.annotate.crack import trace_crack
from pvc_host.pipe.annotations import (
    Annotation,
    Point,
    load_annotation,
    parse_annotation,
    save_annotation,
)
from pvc_host.pipe.camera import Floats
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.measure import measure_regions
from pvc_host.pipe.measuring import sheet_holding
from pvc_host.pipe.regions import outline_region
from pvc_host.pipe.results import Record, defect_record, encode_picture
from pvc_host.pipe.survey import Given, PosedFrame, Still, locate, with_neighbours
from pvc_host.pipe.texts import FLAGS, SIZES, STATES, describe_lens, size_text
from pvc_host.pipe.unwrap import unwrap
from pvc_host.web import create_app
from pvc_host.webparts import shared_files
from pvc_host.webparts.saving import file_version, fingerprint, if_unchanged

_WALL_WIDTH_PX = 720


class _Crack(BaseModel):
    ends: tuple[Point, Point]


def create_page(album: Album, given: Given, estimator: PoseEstimator) -> flask.Flask:
    app = create_app(Path(__file__).with_name("static"), max_body_bytes=8_000_000)
    app.register_blueprint(shared_files)
    entries = {_identity(entry): entry for entry in album.entries}
    given_for_new = with_neighbours(given, list({entry.source for entry in album.entries}))

    def entry_at(key: str) -> AlbumEntry:
        if key not in entries:
            flask.abort(
                404, "pvc now serves other frames here; start it on this tab's frames again"
            )
        return entries[key]

    def given_for(still: Still) -> Given:
        """A saved frame is shown as it is saved, since that is what `measure` reads."""
        return Given() if still.annotation else given_for_new(still)

    def version(entry: AlbumEntry) -> str:
        still = album.still(entry)
        return file_version(entry.annotation_path, given_for(still).setup(still))

    def sent(still: Still) -> Annotation:
        annotation = parse_annotation(flask.request.get_json(), "the annotation")
        if (annotation.camera.width, annotation.camera.height) != still.size:
            raise Refusal("the annotation is for a frame of another size")
        return annotation.model_copy(update={"frame": still.index, "seconds": still.seconds})

    @app.errorhandler(OSError)
    def explain(error: OSError) -> tuple[Record, int]:
        return {"error": f"{error.filename}: {error.strerror}"}, 500

    @app.get("/frames")
    def frames() -> Record:
        listed = [
            {"url": f"/frames/{key}", "name": entry.name, "state": _state(entry)}
            for key, entry in entries.items()
        ]
        return {"title": album.title, "frames": listed, "states": STATES}

    @app.get("/frames/<key>/picture")
    def picture(key: str) -> flask.Response:
        jpeg = encode_picture(album.still(entry_at(key)).pixels, ".jpg")
        return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "no-store"})

    @app.get("/frames/<key>")
    def read(key: str) -> Record:
        entry = entry_at(key)
        # The version is taken first, so a write in between makes it too old, and never too new.
        answer, still = {"version": version(entry)}, album.still(entry)
        frame = locate(still, given_for(still), estimator)
        annotation = annotation_of(frame)
        problem = frame.estimate.problem if annotation.is_estimate else None
        return {
            **answer,
            "value": annotation.model_dump(),
            "problem": draw.PROBLEMS.get(problem or ""),
        }

    @app.put("/frames/<key>")
    def save(key: str) -> Record:
        entry = entry_at(key)
        annotation = _without_empty_outlines(sent(album.still(entry)))
        with if_unchanged(lambda: version(entry)):
            save_annotation(entry.annotation_path, annotation)
            return {"version": version(entry), "value": annotation.model_dump()}

    @app.post("/frames/<key>/estimate")
    def estimate(key: str) -> Record:
        still = album.still(entry_at(key))
        camera = sent(still).camera
        found = estimator(still.pixels, camera)
        if found.problem:
            raise Refusal(f"the model has no estimate: {draw.PROBLEMS[found.problem]}")
        return pose_fields(found, camera) | {"pose_by": "model"}

    @app.post("/frames/<key>/crack")
    def crack(key: str) -> Record:
        still = album.still(entry_at(key))
        try:
            ends = _Crack.model_validate(flask.request.get_json()).ends
        except ValidationError:
            raise Refusal("a crack needs its two ends, in pixels") from None
        start, end = np.clip(ends, 0, np.subtract(still.size, 1))
        return {"outline": trace_crack(still.pixels, start, end).tolist()}

    @app.post("/frames/<key>/preview")
    def preview(key: str) -> Record:
        still = album.still(entry_at(key))
        return _preview(still, sent(still))

    return app


def _state(entry: AlbumEntry) -> str:
    try:
        saved = load_annotation(entry.annotation_path)
    except Refusal:
        return "broken"
    return saved.state if saved else "new"


def _identity(entry: AlbumEntry) -> str:
    file = entry.source.stat()
    return fingerprint(entry.annotation_path.resolve(), file.st_size, file.st_mtime_ns)


def _without_empty_outlines(annotation: Annotation) -> Annotation:
    """A slip of the mouse that encloses nothing must not keep the rest from being saved."""
    kept = []
    for defect in annotation.defects:
        with suppress(Refusal):
            outline_region(np.array(defect.outline))
            kept.append(defect)
    return annotation.model_copy(update={"defects": kept})


def _preview(still: Still, annotation: Annotation) -> Record:
    """The guides over the frame, the unwrapped wall and the sizes, for an unsaved annotation."""
    frame = PosedFrame(
        still, Given().applied_to(annotation, still.size, still.name), annotation.estimate
    )
    view, regions = frame.view, annotation.regions()
    defects = list(zip(regions, measure_regions(frame, regions), strict=True))
    sheet = sheet_holding(frame, defects, np.pi * view.diameter_mm / _WALL_WIDTH_PX)
    wall = unwrap(still.pixels, view, sheet)
    for region, found in defects:
        if found.area_mm2 is not None:
            draw.outline_on_wall(wall, view, sheet, region)
    records = [defect_record(found) for _, found in defects]
    jpeg = encode_picture(draw.with_rulers(wall, sheet), ".jpg")
    return {
        "setup": f"{view.diameter_mm:g} mm pipe, {describe_lens(view.camera)}",
        "rings": [_points(ring) for ring in draw.rings(view).values()],
        "hours": {h: _points(line) for h, line in draw.hour_lines(view, sheet.roll_deg).items()},
        "centre_line": _points(draw.centre_line(view)),
        "wall": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "is_doubtful": bool(frame.estimate.doubts),
        "defects": records,
        "texts": list(map(_texts, records)),
    }


def _texts(defect: Record) -> dict[str, str]:
    flags = " ".join(FLAGS[flag] for flag in defect["flags"])
    sizes = {name: size_text(defect, name) for name in SIZES}
    return sizes | {"clock": defect["clock"] or "-", "flags": flags}


def _points(line: Floats) -> list[Any]:
    return [point if np.isfinite(point).all() else None for point in line.round(1).tolist()]
