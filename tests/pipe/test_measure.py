import csv
import json
import math
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pvc.data.frames import count_frames
from pvc_host.pipe.annotations import load_annotation
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.survey import Given
from pvc_host.pipe.unwrapping import Style, unwrap_files
from support.plain_pipe import MARKER_AREA

FLAGS = "--diameter-mm", 60, "--fov-deg", 80
FORMAT_1 = Path(__file__).with_name("data") / "wall.png.pipe.json"


@pytest.fixture
def saved(shot, tmp_path):
    return [shot(seed).save(tmp_path / "my pipe 管", f"f{seed}") for seed in (0, 1)]


@pytest.fixture
def annotated(tmp_path):
    Image.new("RGB", (320, 240)).save("wall.png")
    return Path(shutil.copy(FORMAT_1, tmp_path))


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_nth_mask_goes_with_the_nth_image_however_they_are_listed(pvc, saved, shot):
    (a, mask_a), (b, mask_b) = saved
    frames = pvc("pipe", "measure", a, b, *FLAGS, "--mask", mask_a, mask_b, "--json").json["frames"]
    for seed, frame in enumerate(frames):
        assert math.dist(frame["vanishing_point_px"], shot(seed).vanishing_point) < 6
        [defect] = frame["defects"]
        assert defect["area_mm2"] == pytest.approx(MARKER_AREA, rel=0.1)
    for arguments in (
        (a, b, "--mask", mask_a, "--mask", mask_b),
        (a.parent, f"--mask={mask_a}", mask_b),
    ):
        assert pvc("pipe", "measure", *arguments, *FLAGS, "--json").json["frames"] == frames


def test_the_table_the_json_the_csv_and_the_picture_agree(pvc, saved):
    image, mask = saved[0]
    table = pvc("pipe", "measure", image, *FLAGS, "--mask", mask, "--out", "out", "--csv", "a.csv")
    [frame] = json.loads(Path("out/measurements.json").read_text())["frames"]
    [row], [defect] = rows("out/measurements.csv"), frame["defects"]
    assert rows("a.csv") == [row]
    assert (float(row["area_mm2"]), row["source"]) == (defect["area_mm2"], str(image))
    assert defect["clock"] in table.out
    assert "simulated" in table.out
    assert Image.open(frame["picture"]).width > 2 * 400


def test_masks_as_tools_save_them_give_the_same_area(pvc, saved, shot):
    image, clean = saved[0]
    mask = shot(0).mask.astype(np.uint8)
    white, nothing = mask * 255, mask * 0
    forms = {
        "classes.png": mask,
        "red.png": np.dstack([mask * 128, nothing, nothing]),
        "on-clear.png": np.dstack([nothing + 255] * 3 + [white]),
        "ink-on-clear.png": np.dstack([nothing] * 3 + [white]),
        "deep.png": mask.astype(np.uint16) * 65535,
        "bits.bmp": mask > 0,
        "lossy.JPG": white,
    }

    def areas(path):
        [frame] = pvc("pipe", "measure", image, *FLAGS, "--mask", path, "--json").json["frames"]
        return [defect["area_mm2"] for defect in frame["defects"]]

    for name, pixels in forms.items():
        Image.fromarray(pixels).save(name)
        assert areas(name) == pytest.approx(areas(clean), rel=0.005), name
    Image.fromarray(nothing).save("empty.png")
    assert areas("empty.png") == []


def test_a_frame_without_a_pipe_gets_no_number(pvc, saved):
    Image.new("RGB", (480, 360), "grey").save("blank.png")
    result = pvc(
        "pipe", "measure", "blank.png", *FLAGS, "--mask", saved[0][1], "--json", "--out", "o"
    )
    [frame] = result.json["frames"]
    assert (frame["problem"], frame["vanishing_point_px"]) == ("no_pipe", None)
    assert [(each["flags"], each["area_mm2"]) for each in frame["defects"]] == [(["no_pipe"], None)]
    assert "no pipe" in pvc("pipe", "unwrap", "blank.png", *FLAGS).out
    assert [path.name for path in Path("unwrapped").iterdir()] == ["poses.csv"]


def test_a_format_1_annotation_needs_no_flags_and_flags_overrule_it(pvc, annotated):
    def defect(*flags):
        return pvc("pipe", "measure", "wall.png", "--json", *flags).json["frames"][0]["defects"][0]

    # Depths of 80 to 100 mm, over the 12.5 mm of a flat plate's shadow on the wall.
    assert defect()["area_mm2"] == pytest.approx(20 * 12.5 * 0.99, rel=0.01)
    assert (defect()["label"], defect()["clock"]) == ("scale", "2:00")
    assert defect("--diameter-mm", 200)["area_mm2"] == pytest.approx(4 * defect()["area_mm2"], 1e-4)
    assert defect("--roll-deg", 0)["clock"] == "3:00"
    assert defect("--fov-deg", 80)["area_mm2"] > 1.15 * defect()["area_mm2"]


def test_outlines_of_format_1_keep_the_pose_of_the_model_that_they_were_drawn_under(pvc, annotated):
    def area():
        return pvc("pipe", "measure", "wall.png", "--json").json["frames"][0]["defects"][0][
            "area_mm2"
        ]

    checked, draft = area(), {"state": "draft", "pose_by": "model"}
    draft["covariance"] = (1e-5 * np.eye(4)).tolist()
    annotated.write_text(json.dumps(json.loads(annotated.read_text()) | draft))
    assert area() == checked


def test_an_oval_counts_until_the_pose_is_moved_and_a_doubt_until_it_is_checked(pvc, annotated):
    def frame(**changes):
        sample = json.loads(FORMAT_1.with_name("oval.png.pipe.json").read_text())
        annotated.write_text(json.dumps(sample | changes))
        return pvc("pipe", "measure", "wall.png", "--json").json["frames"][0]

    oval, moved = frame(state="done"), frame(pose_by="person")
    assert (oval["ovality_percent"], moved["ovality_percent"], oval["doubts"]) == (10, None, [])
    # The defect lies where the wall is a tenth further off.
    [far], [near] = oval["defects"], moved["defects"]
    assert far["area_mm2"] / near["area_mm2"] == pytest.approx(1.1**2, rel=0.01)
    draft = load_annotation(FORMAT_1.with_name("oval.png.pipe.json"))
    assert draft.estimate.doubts == ("bent_ribs",)


def test_a_label_cannot_steer_the_terminal(pvc, annotated):
    annotated.write_text(annotated.read_text().replace("scale", r"\u001b[2Jscale"))
    assert " [2Jscale" in pvc("pipe", "measure", "wall.png").out


def test_a_label_stays_text_in_a_spreadsheet(pvc, annotated):
    annotated.write_text(annotated.read_text().replace('"scale"', '"=1+1"'))
    pvc("pipe", "measure", "wall.png", "--csv", "a.csv")
    assert rows("a.csv")[0]["label"] == "'=1+1"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 3', "upgrade pvc"),
        ('"width": 320', '"width": 321', "321x240"),
        ("[259.5, 107.0]", "[9259.5, 107.0]", "leaves the frame"),
        ("100.0", "NaN", "diameter_mm"),
        ('"fx": 160.0', '"fx": NaN', "fx"),
        ("}\n", "", "not JSON"),
    ],
)
def test_a_broken_annotation_is_refused(pvc, annotated, old, new, cause):
    annotated.write_text(annotated.read_text().replace(old, new))
    result = pvc("pipe", "measure", "wall.png")
    assert (result.code, cause in result.err, annotated.name in result.err) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("measure f0.png --fov-deg 80 --mask f0.mask.png", "--diameter-mm"),
        ("unwrap f0.png --fov-deg 80", "--diameter-mm"),
        ("annotate . --fov-deg 80", "--diameter-mm"),
        ("measure f0.png --diameter-mm 60", "--fov-deg"),
        ("measure f0.png --diameter-mm 0 --fov-deg 80", "diameter must be"),
        ("measure f0.png --diameter-mm nan --fov-deg 80", "diameter must be"),
        ("measure f0.png --diameter-mm 60 --fov-deg 180", "field of view must be"),
        ("measure f0.png FLAGS --roll-deg nan", "not a number"),
        ("measure f0.png FLAGS --mask small.png", "the mask is 40x30, but f0.png is 480x360"),
        ("measure f0.png FLAGS --mask inverted.png", "invert it"),
        ("measure f0.png f0.png FLAGS --mask f0.mask.png", "masks number 1, and the frames 2"),
        ("measure f0.png FLAGS --mask absent.png", "absent.png"),
        ("measure f0.png FLAGS --csv f0.mask.png", "would overwrite"),
        ("measure f0.png FLAGS --model f0.png", "cannot load"),
        ("measure absent.png FLAGS", "no such"),
        ("measure small.png FLAGS", "each side must be"),
        ("measure broken.mp4 FLAGS", "video that can be read"),
        ("unwrap broken.mp4 FLAGS", "video that can be read"),
        ("annotate broken.mp4 FLAGS", "video that can be read"),
        ("unwrap f0.png FLAGS --mm-per-px 0.001", "raise --mm-per-px"),
        ("unwrap f0.png FLAGS --from-mm 90 --to-mm 50", "must lie past"),
    ],
)
def test_bad_input_is_exit_2_with_its_cause(pvc, shot, tmp_path, arguments, cause):
    shot(0).save(tmp_path, "f0")
    Image.new("L", (40, 30)).save("small.png")
    Image.fromarray(~shot(0).mask).save("inverted.png")
    Path("broken.mp4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(500))
    result = pvc("pipe", *arguments.replace("FLAGS", " ".join(map(str, FLAGS))).split())
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_an_unwrapped_marker_is_round_at_the_stated_scale(pvc, saved):
    [frame] = pvc("pipe", "unwrap", saved[1][0], *FLAGS, "--overlay", "--json").json["frames"]
    x, y, width, height = frame["wall_px"]
    wall = np.asarray(Image.open(frame["unwrapped"]), float)[y : y + height, x : x + width]
    assert width * frame["mm_per_px"] == pytest.approx(math.pi * 60, abs=0.5)
    greenness = cv2.blur(wall[..., 1] - wall[..., 0] * 1.5, (3, 3))
    marker = greenness > greenness.max() / 4
    sides = np.array([marker.any(0).sum(), marker.any(1).sum()]) * frame["mm_per_px"]
    assert sides == pytest.approx((19, 19), rel=0.12)
    assert Image.open(frame["overlay"]).size == (480, 360)


def test_namesakes_keep_their_own_pictures_and_pictures_are_not_read_again(pvc, shot, tmp_path):
    for seed in (0, 1):
        shot(seed).save(tmp_path / f"day{seed}", "frame")
    for _ in range(2):
        frames = pvc("pipe", "unwrap", ".", *FLAGS, "--json").json["frames"]
        assert len(frames) == len({frame["unwrapped"] for frame in frames}) == 2


def test_a_video_becomes_a_video_and_a_table_of_poses(pvc, shot, film):
    video = film([shot(0).pixels] * 5 + [shot(0).pixels * 0] + [shot(1).pixels] * 2)
    [summary] = pvc("pipe", "unwrap", video, *FLAGS, "--json").json["videos"]
    assert (summary["frames"], summary["flagged"], count_frames(summary["unwrapped"])) == (8, 1, 8)
    poses = rows("unwrapped/poses.csv")
    assert [float(pose["seconds"]) for pose in poses] == pytest.approx(np.arange(8) / 10)
    for index, seed in ((4, 0), (6, 1)):
        point = float(poses[index]["vanishing_u_px"]), float(poses[index]["vanishing_v_px"])
        assert math.dist(point, shot(seed).vanishing_point) < 6
    pvc("pipe", "unwrap", video, *FLAGS, "--stills", "--every", 4, "--out", "stills")
    assert sorted(path.name[:10] for path in Path("stills").glob("*.png")) == [
        "run.000000",
        "run.000004",
    ]
    assert "is annotated" in pvc("pipe", "measure", video, *FLAGS).err


def test_memory_stays_flat_over_a_video(shot, film, estimator, tmp_path):
    peaks = []
    for count in (12, 50):
        video = film([shot(0).pixels] * count)
        tracemalloc.start()
        unwrap_files([video], Given(60, Lens(80)), estimator, tmp_path, Style())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + shot(0).pixels.nbytes


def test_measuring_and_unwrapping_need_no_extra(saved):
    image, mask = map(str, saved[0])
    program = (
        "import sys; sys.modules.update(dict.fromkeys('flask scipy keras tensorflow'.split()));"
        "from pvc.cli.main import pvc; flags = '--diameter-mm', '60', '--fov-deg', '80';"
        "pvc(['pipe', 'unwrap', sys.argv[1], *flags], standalone_mode=False);"
        "pvc(['pipe', 'measure', sys.argv[1], *flags, '--mask', sys.argv[2]])"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, image, mask], capture_output=True, check=True
    )
    assert b"Area" in result.stdout
