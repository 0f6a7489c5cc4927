import html
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pvc_host.pipe.draw import number_tags

SAMPLE = json.loads((Path(__file__).with_name("data") / "wall.png.pipe.json").read_text())
AT_THE_EDGE = {"label": "<b>root</b>", "outline": [[290, 90], [319.5, 90], [319.5, 150]]}


@pytest.fixture
def site():
    """A folder with a checked frame, and one that nobody has looked at."""
    Path("site").mkdir()
    for name in "ab":
        Image.new("RGB", (320, 240), "grey").save(f"site/{name}.png")
    annotation = SAMPLE | {"defects": [*SAMPLE["defects"], AT_THE_EDGE]}
    Path("site/a.png.pipe.json").write_text(json.dumps(annotation))


def report_text():
    page = Path("out/report.html").read_text()
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))
    return " ".join(html.unescape(re.sub("<.*?>", " ", page)).split())


def test_the_report_stands_alone_and_tells_a_lower_bound_from_a_size(pvc, site):
    [whole, cut] = pvc("pipe", "measure", "site", "--out", "out", "--json").json["frames"][0][
        "defects"
    ]
    text = report_text()
    areas = re.findall(r"Area (at least )?([0-9.]+) ±", text)
    assert [(bool(bound), float(area)) for bound, area in areas] == [
        (False, pytest.approx(whole["area_mm2"], abs=0.5)),
        (True, pytest.approx(cut["area_mm2"], abs=0.5)),
    ]
    for part in ("2. <b>root</b>", "Diameter 100 mm", "90.0 degree lens", "b.png not looked at"):
        assert part in text


def test_a_broken_annotation_costs_only_its_own_frame(pvc, site):
    shutil.copy("site/a.png", "site/0.png")
    Path("site/0.png.pipe.json").write_text("{")
    result = pvc("pipe", "measure", "site", "--out", "out")
    assert (result.code, "0.png.pipe.json" in result.err, "scale" in result.out) == (2, True, True)
    assert all(part in report_text() for part in ("not complete", "not JSON", "1. scale"))


def test_an_unseen_frame_of_unknown_scale_is_listed_and_not_refused(pvc, site):
    Path("site/later").mkdir()
    shutil.move("site/b.png", "site/later")
    document = pvc("pipe", "measure", "site", "--json").json
    assert [each["state"] for each in document["frames"] + document["skipped"]] == ["done", "new"]


def test_tags_of_defects_at_one_spot_do_not_cover_each_other():
    picture = np.zeros((240, 320, 3), np.uint8)
    boxes = number_tags(picture, dict.fromkeys(range(1, 13), np.array([310.0, 5.0])))
    assert len(boxes) == 12
    for (x, y, width, height), (u, v, _, _) in itertools.combinations(boxes, 2):
        assert abs(x - u) >= width or abs(y - v) >= height
