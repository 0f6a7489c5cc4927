import json
import math
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from pvc_host.pipe.annotate.album import open_album
from pvc_host.pipe.annotate.app import create_page
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.survey import Given
from pvc_host.web import serving
from support.plain_pipe import MARKER_AREA
from support.servers import PVC

GIVEN = Given(60, Lens(80))
MARKUP = "<img src=x onerror=document.title='run'>"
TRIANGLE = {"label": "crack", "outline": [[20, 20], [60, 20], [40, 60]]}


@pytest.fixture
def folder(shot, tmp_path):
    for seed in (0, 1):
        shot(seed).save(tmp_path / "data", f"f{seed}")
    return tmp_path / "data"


@pytest.fixture
def open_page(estimator):
    with ExitStack() as stack:

        def page(data, frames=60, given=GIVEN):
            return create_page(
                stack.enter_context(open_album(data, given, frames)), given, estimator
            )

        yield page


def test_a_person_sets_a_pose_and_measures_a_defect(open_page, folder, shot, pvc):
    file, errors = folder / "f0.png.pipe.json", []
    cv2.imwrite(str(folder / "f1.png"), np.zeros((360, 480), np.uint8))
    expect.set_options(timeout=60_000)
    with serving(open_page(folder)) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 850})
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))

        def saved():
            expect(page.locator("#status")).to_have_text("Saved")
            return json.loads(file.read_text())

        def drag(points):
            a, e, f = page.evaluate("(m => [m.a, m.e, m.f])(stage.getScreenCTM())")
            for number, (u, v) in enumerate(points):
                page.mouse.move(a * u + e, a * v + f)
                if not number:
                    page.mouse.down()
            page.mouse.up()

        page.goto(url)
        expect(page.locator("#guides path")).to_have_count(12)
        start = float(page.input_value("#u")), float(page.input_value("#v"))
        assert math.dist(start, shot(0).vanishing_point) < 6
        assert not file.exists()

        wall = page.get_attribute("#wall", "src")
        drag([start, (200, 150)])
        assert saved()["vanishing_point_px"] == pytest.approx((200, 150), abs=1)
        expect(page.locator("#wall")).not_to_have_attribute("src", wall)
        page.fill("#u", "210")
        page.keyboard.press("Enter")
        page.keyboard.press("ArrowRight")
        assert (saved()["vanishing_point_px"][0], saved()["pose_by"]) == (211, "person")
        page.get_by_role("slider", name="Camera right").fill("25")
        assert saved()["offset"][0] == 0.25
        page.keyboard.press("z")
        assert saved()["offset"][0] != 0.25
        page.keyboard.press("m")
        expect(page.locator("#u")).to_have_value(f"{start[0]:g}")

        page.keyboard.press("d")
        [rim], _ = cv2.findContours(shot(0).mask.astype(np.uint8), 0, cv2.CHAIN_APPROX_NONE)
        drag(rim[:: len(rim) // 16, 0].tolist())
        area = page.locator("#defects td").nth(1)
        expect(area).to_contain_text("±")
        shown = float(area.inner_text().split()[0])
        assert shown == pytest.approx(MARKER_AREA, rel=0.2)
        expect(page.get_by_label("Remove defect 1")).to_be_in_viewport(ratio=1)
        page.get_by_placeholder("label").fill(MARKUP)
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#frames [aria-current=true]")).to_contain_text("f1.png")
        expect(page.locator("#notice")).to_contain_text("too dark")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("no pose yet")
        expect(page.locator("#tally")).to_have_text("1 of 2 checked")
        page.keyboard.press("p")
        page.reload()
        expect(page.get_by_placeholder("label")).to_have_value(MARKUP)
        assert (page.title(), errors) == ("pvc pipe annotate", [])

    [defect] = pvc("pipe", "measure", folder / "f0.png", "--json").json["frames"][0]["defects"]
    assert (defect["label"], defect["area_mm2"]) == (MARKUP, pytest.approx(shown, abs=0.51))


def test_a_video_offers_its_sharpest_frames_and_keeps_their_times(open_page, shot, film, pvc):
    sharp = shot(1).pixels
    video = film([sharp if n in (2, 9) else cv2.blur(sharp, (9, 9)) for n in range(12)])
    client = open_page(video, frames=2).test_client()
    names = [frame["name"] for frame in client.get("/frames").json["frames"]]
    assert names == ["0:00.20 (frame 2)", "0:00.90 (frame 9)"]
    annotation = client.get("/frames/1").json["annotation"] | {"defects": [TRIANGLE]}
    client.put("/frames/1", json=annotation)
    [frame] = pvc("pipe", "measure", video, "--json").json["frames"]
    assert (frame["frame"], frame["seconds"], frame["defects"][0]["label"]) == (9, 0.9, "crack")
    again = open_page(video, frames=1).test_client().get("/frames").json["frames"]
    assert {"name": names[1], "state": "draft"} in again


def test_the_page_serves_only_its_folder_and_its_own_origin(open_page, folder, shot, tmp_path):
    outside, _ = shot(0).save(tmp_path, "outside")
    (folder / "link.png").symlink_to(outside)
    client = open_page(folder).test_client()
    assert [frame["name"] for frame in client.get("/frames").json["frames"]] == ["f0.png", "f1.png"]
    for path in ("/frames/2/picture", "/frames/../outside.png", "/static/../app.py"):
        assert client.get(path).status_code == 404
    annotation = client.get("/frames/0").json["annotation"]
    for headers in ({"Origin": "http://other.invalid"}, {"Host": "other.invalid"}):
        assert client.put("/frames/0", json=annotation, headers=headers).status_code == 403
    assert not list(folder.glob("*.json"))


def test_a_bad_change_and_a_broken_file_lose_nothing(open_page, folder):
    client = open_page(folder).test_client()
    annotation = client.get("/frames/0").json["annotation"] | {"defects": [TRIANGLE]}
    client.put("/frames/0", json=annotation)
    kept = (file := folder / "f0.png.pipe.json").read_text()
    flat = {"outline": [[5, 5], [9, 5], [7, 5]]}
    for change in ({"offset": [5, 0]}, {"defects": [flat]}, {"diameter_mm": None}):
        assert client.put("/frames/0", json=annotation | change).status_code == 400
    assert file.read_text() == kept
    file.write_text(kept[:-9])
    assert client.get("/frames").json["frames"][0]["state"] == "broken"
    assert client.put("/frames/0", json=annotation).status_code == 400
    assert file.read_text() == kept[:-9]


def test_a_frame_that_the_model_cannot_place_has_no_sizes_until_a_person_does(open_page, folder):
    cv2.imwrite(str(folder / "f0.png"), np.full((360, 480), 128, np.uint8))
    client = open_page(folder).test_client()
    opened = client.get("/frames/0").json
    assert opened["problem"] == "no pipe is seen"
    for pose_by, flags in (("model", ["no_pipe"]), ("person", [])):
        annotation = opened["annotation"] | {"defects": [TRIANGLE], "pose_by": pose_by}
        assert (
            client.post("/frames/0/preview", json=annotation).json["defects"][0]["flags"] == flags
        )


def test_a_killed_server_loses_no_saved_annotation(folder, open_page):
    flags = "--diameter-mm", "60", "--fov-deg", "80", "--no-browser"
    with subprocess.Popen(
        [*PVC, "pipe", "annotate", folder, *flags], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0] + "frames/0"
            annotation = json.load(urlopen(url))["annotation"] | {"defects": [TRIANGLE]}
            body, headers = json.dumps(annotation).encode(), {"Content-Type": "application/json"}
            urlopen(Request(url, body, headers, method="PUT")).close()
        finally:
            server.kill()
    client = open_page(Path("data"), given=Given()).test_client()
    assert client.get("/frames/0").json["annotation"]["defects"] == [TRIANGLE]
    assert client.get("/frames/1").json["annotation"]["diameter_mm"] == 60
