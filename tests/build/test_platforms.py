"""Platforms behind their interface, and the App that they are given."""

import json
from pathlib import Path

import pytest

from pvc.build.pipeline import build
from pvc.errors import Refusal
from pvc.platforms import registry
from pvc.platforms.base import Emitted, Overhead, Platform
from pvc.platforms.library import in_folder, library_files
from pvc.project.boards import known_targets
from pvc.project.folder import Build, open_build
from pvc.project.report import Report, read_json
from pvc.runtime.app import App

OLD_REPORT = Path(__file__).with_name("data") / "report-0.1.0.json"


class Bare(Platform):
    target = default_board = "host"
    installing = "link it yourself"

    def overhead(self, app, board):
        return Overhead(ram=123)

    def emit(self, compiled):
        return Emitted(in_folder("c", library_files(compiled)), model_folder="c")


def test_a_platform_is_one_class(project, pvc, monkeypatch):
    monkeypatch.setattr(registry, "PLATFORMS", (Bare(),))
    built = build("light.tflite", labels="labels.txt", out="out")
    assert (built.report.header, built.report.ram.firmware) == ("c/light.h", 123)
    assert open_build(built.folder).report == built.report
    assert pvc("eval", "out", "images", "--json").json["accuracy"] == 1
    assert "link it yourself" in pvc("flash", "out").err


def test_each_target_has_a_platform_and_its_default_board():
    assert sorted({platform.target for platform in registry.PLATFORMS}) == list(known_targets())
    for platform in registry.PLATFORMS:
        assert registry.load_board(platform.default_board).target == platform.target


def test_a_board_is_held_to_its_own_platforms_table(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('Target = "OpenMV_H7"\nclock_mhz = 480\n')
    with pytest.raises(Refusal, match="openmv: it is missing"):
        registry.load_board(path)


def test_a_report_of_the_first_release_opens_whole():
    old, report = json.loads(OLD_REPORT.read_text()), read_json(OLD_REPORT, Report, "a report")
    now = report.as_json()
    assert old.keys() <= now.keys()
    assert Build(Path(), report).board.core == registry.load_board(report.board).core
    assert all(now[key] == old[key] for key in ("inputs", "labels", "camera", "layers"))
    assert now["ram"] == old["ram"] | {"input_block": None}


def test_the_metadata_of_the_first_releases_onnx_files_opens():
    keys = json.loads(App("net", (), ()).to_json())
    del keys["camera"], keys["uart"]
    keys["orientation"] = {"rotation": 90, "mirror": True, "flip": False}
    keys["sensor"] = {"warm_up_frames": 2, "exposure": 300}
    app = App.from_json(json.dumps(keys))
    assert (app.orientation.words, app.sensor.exposure, app.uart) == ((1, 1, 0), 300, None)
