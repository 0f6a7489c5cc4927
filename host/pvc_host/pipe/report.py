"""The inspection report: one HTML file that needs no other, laid out for paper."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base

from pvc.common.files import write_atomically
from pvc.common.templating import render
from pvc_host.pipe import draw, texts
from pvc_host.pipe.regions import Region
from pvc_host.pipe.results import Record, encode_picture
from pvc_host.pipe.spool import Kept
from pvc_host.pipe.survey import PosedFrame
from pvc_host.pipe.unwrap import round_up

_LOOK = Path(__file__).parents[1] / "webparts" / "static" / "look.css"
_STRIP_PX = 1200
_STRIP_TURNS = (2, 4)  # the least and the most pipe in a strip of the map, in circumferences


class Report:
    """Give `add` each frame while its pixels are at hand, and then `write` the document."""

    def __init__(self, keep: Callable[[bytes], Kept]) -> None:
        self._keep = keep
        self._frames: list[tuple[Record, list[Kept]]] = []
        self._runs: list[Record] = []
        self._defects: list[Record] = []
        self._files: list[Record] = []

    def add(self, frame: PosedFrame, regions: Sequence[Region], record: Record) -> None:
        pictures = (draw.close_up(frame.still.pixels, region) for region in regions)
        self._frames.append((record, [self._keep(encode_picture(p, ".jpg")) for p in pictures]))

    def end_source(self, run: Record | None) -> None:
        """Number the defects of the image or the video whose frames were just added."""
        frames, self._frames, first = self._frames, [], len(self._defects) + 1
        marks = [
            (frame, defect, picture)
            for frame, pictures in frames
            for defect, picture in zip(frame["defects"], pictures, strict=True)
        ]
        if run:
            views = {(mark[0]["frame"], mark[1]["run_defect"]): mark for mark in marks}
            for number, defect in enumerate(run["defects"], 1):
                frame, _, picture = views[defect["best_frame"], number]
                self._list(frame, defect, picture)
            marks = [mark for mark in marks if mark[1]["run_defect"] is None]
            # Masks show each defect in many frames while it is still too far away.
            listed = [mark for mark in marks if mark[0]["state"] != "masked"]
            strips = list(_strips(run, first))
            self._runs.append(run | {"strips": strips, "unsized": len(marks) - len(listed)})
            marks = listed
        for mark in marks:
            self._list(*mark)
        records = [frame for frame, _ in frames]
        ovals = [frame for frame in records if frame["ovality_percent"] is not None]
        self._files.append(
            {
                "name": records[0]["source"],
                "states": Counter(frame["state"] for frame in records),
                "problem": None if run else draw.PROBLEMS.get(records[0]["problem"]),
                "numbers": range(first, len(self._defects) + 1),
                "is_video": bool(run),
                "setups": list(dict.fromkeys((f["diameter_mm"], f["lens"]) for f in records)),
                "oval": max(ovals, key=lambda frame: frame["ovality_percent"], default=None),
            }
        )

    def write(self, path: Path, document: Record) -> None:
        raised = {flag for each in self._defects + self._runs for flag in each["flags"]}
        page = render(
            "pipe/report.html.j2",
            look=_LOOK.read_text(encoding="utf-8"),
            made=datetime.now().astimezone(),
            defects=self._defects,
            runs=self._runs,
            files=self._files,
            skipped=document["skipped"],
            lens_is_counted=all(frame["focal_error"] for frame in document["frames"]),
            flags={flag: text for flag, text in texts.FLAGS.items() if flag in raised},
            texts=texts,
        )
        write_atomically(path, page.encode(errors="replace"))

    def _list(self, frame: Record, defect: Record, picture: Kept) -> None:
        self._defects.append(defect | {"in": frame, "time": _time(frame), "url": _url(picture())})


def _url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _time(frame: Record) -> str:
    """The place in a video, or when the camera says that it took an image."""
    if frame["frame"] is not None:
        return f"{texts.time_text(frame['seconds'])} (frame {frame['frame']})"
    with PIL.Image.open(frame["source"]) as image:
        taken = image.getexif().get_ifd(IFD.Exif).get(Base.DateTimeOriginal)
    return str(taken).replace(":", "-", 2) if taken else "not recorded"


def _strips(run: Record, first_number: int) -> Iterator[Record]:
    """The map on its side, in pieces that fit a page, with the defects outlined and numbered."""
    if not (layout := run["map"]):
        return
    left, top, width, rows = layout["wall_px"]
    whole = np.asarray(cv2.imdecode(np.fromfile(layout["picture"], np.uint8), cv2.IMREAD_COLOR))
    wall = whole[top : top + rows, left : left + width, ::-1]
    step = int(np.clip(rows, *(turns * width for turns in _STRIP_TURNS)))
    zoom = _STRIP_PX / step
    scale, height = zoom / layout["mm_per_px"], round(width * zoom)
    tick = round_up(_STRIP_PX / scale / 12)
    for start in range(0, rows, step):
        piece = np.ascontiguousarray(np.rot90(wall[start : start + step]))
        length = math.ceil(piece.shape[1] * zoom)
        shrinking = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        strip = np.asarray(cv2.resize(piece, (length, height), interpolation=shrinking), np.uint8)
        near = layout["from_mm"] + start * layout["mm_per_px"]
        far, tags = near + length / scale, {}
        for number, defect in enumerate(run["defects"], first_number):
            around, along = np.array(defect["outline_mm"]).T
            if along.min() < far and along.max() > near:
                loop = np.c_[(along - near) * scale, height - around * scale]
                tags[number] = draw.outline_across_cut(strip, [loop], 1, height)
        draw.number_tags(strip, tags, scale=0.9)
        ticks = tick * np.arange(math.ceil(near / tick), math.floor(far / tick) + 1)
        yield {
            "url": _url(encode_picture(strip, ".jpg")),
            "room": _STRIP_PX,
            "length": length,
            "height": height,
            "ticks": {f"{at / 1000:g}": round((at - near) * scale) for at in ticks.tolist()},
        }
