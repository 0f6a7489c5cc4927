import re
import subprocess
import sys
from pathlib import Path

import pytest

from pvc.project.settings import load_settings


def test_inspect_shows_the_layers_and_what_a_build_needs(pvc, project):
    found = pvc("inspect", "float.tflite", "--json").json
    assert (found["kind"], found["macs"]) == ("float", 14 * 14 * 8 * 27 + 24)
    assert [layer["name"] for layer in found["layers"]] == ["features", "mean", "logits", "scores"]
    assert all(
        flag in str(found["needs"]) for flag in ("--calibration", "--pixel-range", "--labels")
    )
    shown = pvc("inspect", "light.tflite").out
    assert "pixels 0:1" in shown and "zero point -128" in shown and "--calibration" not in shown


def test_targets_has_one_default_board_each(pvc):
    boards = pvc("targets", "--json").json["boards"]
    targets = ["esp32", "openmv-h7", "pi", "host", "library"]
    assert [b["target"] for b in boards if b["default"]] == targets
    assert all(board["name"] in pvc("targets").out for board in boards[:2])


def test_doctor_passes_with_only_pip_and_says_how_to_get_an_emulator(pvc, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = pvc("doctor", "--json")
    parts = {part["name"]: part for part in done.json["parts"]}
    assert done.code == 0 and parts["pvc run"]["works"]
    assert not parts["--emulate pi"]["works"] and "qemu-user" in parts["--emulate pi"]["detail"]


def test_init_writes_what_build_takes_and_never_overwrites(pvc, project):
    assert "name one" in pvc("init").err
    Path("float.tflite").unlink()
    assert pvc("init", "--board", "xiao-s3", "--latency", "0.2s").code == 0
    report = pvc("build", "--json").json
    assert (report["name"], report["board"], report["labels"][0]) == ("light", "xiao-s3", "dark")
    assert report["latency"]["budget_ms"] == 200
    text = Path("pvc.toml").read_text()
    assert pvc("init").code == 2 and Path("pvc.toml").read_text() == text
    Path("pvc.toml").write_text(re.sub(r"(?m)^# ", "", text))
    assert load_settings(project).check.accuracy == 0.9


def test_help_imports_no_heavy_library():
    code = "from pvc.cli.main import main; main(['--help'])"
    call = [sys.executable, "-X", "importtime", "-c", code]
    done = subprocess.run(call, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(numpy|pydantic|jinja2|rich|flask|onnx)\b", done.stderr)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("build absent.tflite", "no such file"),
        ("run", "Missing argument"),
        ("pipe measure absent.png", "absent.png"),
    ],
)
def test_a_refusal_is_still_one_json_document(pvc, arguments, cause):
    done = pvc(*arguments.split(), "--json")
    assert done.code == 2 and cause in done.json["error"] and cause in done.err


@pytest.mark.parametrize("group", ["", "pipe", "station"])
def test_no_command_is_listed_with_half_a_sentence(pvc, group):
    assert "..." not in pvc(*group.split(), "--help").out.partition("Commands:")[2]
