import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import cv2
import numpy as np
import pytest

from pvc_host.pipe.annotations import load_annotation
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.survey import Given
from support.servers import PVC

TRIANGLE = {"label": "crack", "outline": [[20, 20], [60, 20], [40, 60]]}


def opened(client, number):
    """A frame's URL, its annotation, and the header that saves over that version."""
    url = client.get("/frames").json["frames"][number]["url"]
    answer = client.get(url).json
    return url, answer["value"], {"If-Match": f'"{answer["version"]}"'}


def save(client, number, **changes):
    url, annotation, version = opened(client, number)
    assert client.put(url, json=annotation | changes, headers=version).status_code == 200


def test_a_video_offers_its_sharpest_frames_and_keeps_their_times(open_page, shot, film, pvc):
    sharp = shot(1).pixels
    video = film([sharp if n in (2, 9) else cv2.blur(sharp, (9, 9)) for n in range(12)])
    client = open_page(video, frames=2).test_client()
    names = [frame["name"] for frame in client.get("/frames").json["frames"]]
    assert names == ["0:00.20 (frame 2)", "0:00.90 (frame 9)"]
    save(client, 1, defects=[TRIANGLE])
    [frame] = pvc("pipe", "measure", video, "--json").json["frames"]
    assert (frame["frame"], frame["seconds"], frame["defects"][0]["label"]) == (9, 0.9, "crack")
    again = open_page(video, frames=1).test_client().get("/frames").json["frames"]
    assert (names[1], "draft") in [(frame["name"], frame["state"]) for frame in again]


def test_the_page_serves_only_its_folder_and_its_own_origin(open_page, folder, shot, tmp_path):
    outside, _ = shot(0).save(tmp_path, "outside")
    (folder / "link.png").symlink_to(outside)
    client = open_page(folder).test_client()
    assert [frame["name"] for frame in client.get("/frames").json["frames"]] == ["f0.png", "f1.png"]
    for path in ("/frames/2/picture", "/frames/../outside.png", "/static/../routes.py"):
        assert client.get(path).status_code == 404
    url, annotation, version = opened(client, 0)
    for headers in ({"Origin": "http://other.invalid"}, {"Host": "other.invalid"}):
        assert client.put(url, json=annotation, headers=headers | version).status_code == 403
    assert not list(folder.glob("*.json"))


def test_a_bad_change_and_a_broken_file_lose_nothing(open_page, folder):
    client = open_page(folder).test_client()
    _, _, stale = opened(client, 0)
    save(client, 0, defects=[TRIANGLE])
    url, annotation, version = opened(client, 0)
    kept = (file := folder / "f0.png.pipe.json").read_text()
    for change, headers, status in (
        ({"offset": [5, 0]}, version, 400),
        ({"diameter_mm": None}, version, 400),
        ({"defects": []}, stale, 412),
        ({"defects": []}, {"If-Match": "*"}, 412),
        ({"defects": []}, {}, 428),
    ):
        assert client.put(url, json=annotation | change, headers=headers).status_code == status
    assert file.read_text() == kept
    file.write_text(kept[:-9])
    assert client.get("/frames").json["frames"][0]["state"] == "broken"
    assert client.put(url, json=annotation, headers=version).status_code == 400
    assert file.read_text() == kept[:-9]


def test_a_broken_first_annotation_does_not_keep_the_page_from_opening(open_page, folder):
    save(open_page(folder).test_client(), 1)
    (folder / "f0.png.pipe.json").write_text("{")
    assert opened(open_page(folder, given=Given()).test_client(), 1)[1]["diameter_mm"] == 60


def test_a_frame_that_the_model_cannot_place_has_no_sizes_until_a_person_does(open_page, folder):
    cv2.imwrite(str(folder / "f0.png"), np.full((360, 480), 128, np.uint8))
    client = open_page(folder).test_client()
    url, annotation, _ = opened(client, 0)
    assert client.get(url).json["problem"] == "no pipe is seen"
    for pose_by, flags in (("model", ["no_pipe"]), ("person", [])):
        shown = annotation | {"defects": [TRIANGLE], "pose_by": pose_by}
        assert client.post(f"{url}/preview", json=shown).json["defects"][0]["flags"] == flags


def test_a_killed_server_loses_no_saved_annotation(folder, open_page):
    flags = "--diameter-mm", "60", "--fov-deg", "80", "--no-browser"
    with subprocess.Popen(
        [*PVC, "pipe", "annotate", folder, *flags], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            root = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            url = root + json.load(urlopen(f"{root}/frames"))["frames"][0]["url"]
            answer = json.load(urlopen(url))
            body = json.dumps(answer["value"] | {"defects": [TRIANGLE]}).encode()
            headers = {"Content-Type": "application/json", "If-Match": f'"{answer["version"]}"'}
            urlopen(Request(url, body, headers, method="PUT")).close()
        finally:
            server.kill()
    client = open_page(Path("data"), given=Given()).test_client()
    assert opened(client, 0)[1]["defects"] == [TRIANGLE]
    assert opened(client, 1)[1]["diameter_mm"] == 60


def test_a_format_1_annotation_opens_and_is_saved_whole(open_page, tmp_path):
    cv2.imwrite("wall.png", np.zeros((240, 320), np.uint8))
    file = Path(shutil.copy(Path(__file__).with_name("data") / "wall.png.pipe.json", tmp_path))
    before = load_annotation(file)
    save(open_page(Path("wall.png"), given=Given()).test_client(), 0)
    assert load_annotation(file) == before


@pytest.mark.parametrize(
    "again", [Given(120), Given(roll_deg=90), Given(lens=Lens(70)), Given(underwater=True)], ids=str
)
def test_after_a_restart_with_another_flag_the_page_and_measure_agree(
    open_page, folder, pvc, again
):
    def measured():
        [frame] = pvc("pipe", "measure", folder / "f0.png", "--json").json["frames"]
        return frame["defects"]

    save(open_page(folder).test_client(), 0, defects=[TRIANGLE], state="done")
    before = measured()
    client = open_page(folder, given=again).test_client()
    url, annotation, _ = opened(client, 0)
    assert client.post(f"{url}/preview", json=annotation).json["defects"] == measured() != before
    new = opened(client, 1)[1]
    assert all(new[key] == annotation[key] for key in ("diameter_mm", "camera", "roll_deg"))
    open_page(folder, given=Given(60, Lens(80), 0, False))
    assert measured() == before


def test_a_restart_keeps_what_was_set_for_one_frame(open_page, folder):
    client = open_page(folder, given=Given(60, Lens(80), 10)).test_client()
    save(client, 0, roll_deg=25, roll_by="person")
    save(client, 1, diameter_mm=90)
    client = open_page(folder, given=Given(70, Lens(80), 15)).test_client()
    shown = [opened(client, number)[1] for number in (0, 1)]
    assert [(each["diameter_mm"], each["roll_deg"]) for each in shown] == [(60, 25), (90, 15)]
