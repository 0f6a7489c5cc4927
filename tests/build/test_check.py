import json
import re
import shutil
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from pvc.device import toolchain
from pvc.device.toolchain import toolchain_for
from pvc.project import manifest
from support.projects import HOSTILE

ROOT = Path(__file__).parents[2]
DATA = Path(__file__).parent / "data"


@pytest.fixture
def report(build):
    Path("pvc.toml").write_text('model = "light.tflite"\nlabels = "labels.txt"\n')
    return build().json


@pytest.fixture
def check(pvc, report):
    return lambda *flags: pvc("check", "out", "--json", *flags)


def findings(done):
    return {finding["name"]: finding for finding in done.json["checks"]}


@pytest.mark.parametrize("key", ["ram", "flash"])
def test_one_byte_too_small_fails_and_the_exact_figure_passes(check, report, key):
    assert check(f"--{key}", report[key]["total"]).code == 0
    done = check(f"--{key}", report[key]["total"] - 1)
    assert done.code == 1 and "1 B over" in done.err and not done.json["passed"]


def test_a_full_disk_is_named_by_its_file(check):
    done = check("--junit", "/dev/full")
    assert done.code == 2 and "/dev/full: No space left" in done.err


def test_latency_is_held_to_its_exact_figure_and_shown_with_its_method(check, report):
    milliseconds = report["latency"]["ms"]
    assert check("--latency", f"{milliseconds}ms").code == 0
    done = check("--latency", f"{milliseconds * 0.999}ms")
    assert done.code == 1 and "(modelled)" in done.err


def test_accuracy_is_scored_on_a_folder_named_by_flag_or_key(check):
    assert check("--accuracy", "90%").code == 2
    shutil.move("images/dark/0.png", "images/light/misfiled.png")
    assert findings(check("--data", "images"))["accuracy"]["value"] == 29 / 30
    with Path("pvc.toml").open("a") as file:
        file.write('[check]\ndata = "images"\naccuracy = "97%"')
    assert (check().code, check("--accuracy", "0.96").code) == (1, 0)


def test_a_baseline_holds_to_its_tolerance(check, report):
    assert check("--baseline", "out/report.json").code == 0
    report["ram"]["total"] = round(report["ram"]["total"] / 1.04)
    Path("old.json").write_text(json.dumps(report))
    assert check("--baseline", "old.json", "--tolerance", "5%").code == 0
    done = check("--baseline", "old.json", "--tolerance", "3%")
    assert done.code == 1 and "RAM against baseline" in done.err
    Path("old.json").write_text(json.dumps(report | {"board": "xiao-s3"}))
    assert "one baseline for each board" in check("--baseline", "old.json").err
    assert check("--baseline", "labels.txt").code == 2


def test_a_saved_baseline_catches_a_fall_in_accuracy(check):
    assert check("--data", "images", "--save-baseline", "saved.json").code == 0
    shutil.move("images/dark/0.png", "images/light/misfiled.png")
    assert "accuracy against baseline" in check("--data", "images", "--baseline", "saved.json").err


def test_a_frame_that_votes_unknown_is_wrong_and_an_old_baseline_keeps_its_meaning(check, build):
    assert check("--data", "images", "--save-baseline", "new.json").code == 0
    assert build("--threshold", "1").code == 0
    done = check("--data", "images", "--accuracy", "88%")
    assert done.code == 1 and findings(done)["accuracy"]["value"] == 0
    assert check("--data", "images", "--baseline", "new.json").code == 1
    old = check("--data", "images", "--baseline", DATA / "baseline-format-1.json")
    compared = findings(old)["accuracy against baseline"]
    assert (old.code, compared["value"], compared["method"]) == (0, 1, "likeliest label")


def test_a_fault_in_the_assembly_fails_the_gate_and_gives_no_score(check, pvc):
    assert findings(check())["self-test failures"]["passed"]
    [path] = Path("out").glob("**/*.S")
    text, count = re.subn(r"\bmula\.dd\.hh", "mula.dd.hl", path.read_text())
    path.write_text(text)
    listed = manifest.read_manifest(Path("out"))  # as if pvc had made it so
    listed.generated[path.relative_to("out").as_posix()] = manifest.digest_of(path)
    Path("out", manifest.FILE_NAME).write_text(listed.model_dump_json())
    done = check()
    assert count and done.code == 1 and "self-test" in done.err
    done = pvc("eval", "out", "images")
    assert (done.code, done.out) == (1, "") and "other bytes" in done.err


def test_without_an_emulator_the_self_test_shows_as_not_run(check, pvc, monkeypatch):
    monkeypatch.setattr(toolchain, "which", lambda tool: None)
    done = check("--junit", "junit.xml")
    assert done.code == 0 and "self-test failures" not in findings(done)
    assert "apt install" in done.json["not_run"][0]["reason"]
    assert ElementTree.parse("junit.xml").find(".//*[@name='self-test']/skipped") is not None
    text = pvc("eval", "out", "images").out
    assert "Self-test not run" in text and "built code" not in text.lower()


def test_a_check_table_that_is_not_found_is_not_passed_over(pvc, build, report, project, tmp_path):
    with Path("pvc.toml").open("a") as file:
        file.write('[check]\ndata = "images"\naccuracy = "97%"')
    assert build().code == 0
    Path("pvc.toml").unlink()
    done = pvc("check", "out")
    assert done.code == 2 and "give --data, --accuracy" in done.err
    assert pvc("check", "out", "--data", "images", "--accuracy", "97%").code == 0


def test_a_whole_report_of_the_first_release_serves_as_a_baseline(check):
    old = json.loads((DATA / "report-0.1.0.json").read_text())
    found = findings(check("--baseline", DATA / "report-0.1.0.json"))
    was = [found[f"{name} against baseline"]["baseline"] for name in ("RAM", "flash", "latency")]
    assert was == [old["ram"]["total"], old["flash"]["total"], old["latency"]["ms"]]


def test_a_format_1_baseline_opens(check):
    done = check("--baseline", DATA / "baseline-format-1.json")
    assert done.code == 0 and findings(done)["flash against baseline"]["baseline"] == 200_000


@pytest.mark.parametrize(
    ("name", "addition", "message"),
    [
        ("light.tflite", "\0", "stale"),
        ("labels.txt", "s", "stale"),
        ("pvc.toml", "window = 7", "stale"),
        ("out/report.json", " ", "edited"),
        ("out/user.ini", ";", None),
        ("out/model.int8.tflite", "\0", "edited"),
        ("pvc.toml", "# a comment", None),
    ],
)
def test_a_stale_or_edited_build_is_refused(check, name, addition, message):
    with Path(name).open("a") as file:
        file.write(addition)
    done = check("--junit", "junit.xml")
    assert done.code == (2 if message else 0), done.err
    if message:
        assert message in done.err and Path(name).name in done.err
        assert message in ElementTree.parse("junit.xml").find(".//error").text


def test_a_stale_build_is_found_in_a_clone_on_another_machine(pvc, report, project, tmp_path):
    clone = shutil.copytree(project, tmp_path / "clone")
    assert pvc("check", clone / "out").code == 0
    (clone / "labels.txt").write_text("a\nb\nc")
    assert "stale" in pvc("check", clone / "out").err


def rig_result(report, **changes):
    latency = {"median_ms": 5, "p95_ms": 6, "worst_ms": 9, "runs": 20, "method": "measured"}
    names = {key: report[key] for key in ("name", "target", "board", "build_id")}
    result = {**names, "passed": True, "emulated": False, "failures": [], "latency": latency}
    Path("rig.json").write_text(json.dumps(result | changes))
    return "--rig", "rig.json"


def test_a_rigs_measured_latency_replaces_the_modelled_one(check, report):
    assert check(*rig_result(report), "--latency", "6ms").code == 0
    assert "(measured)" in check(*rig_result(report), "--latency", "5.9ms").err
    assert check(*rig_result(report, passed=False, failures=["a byte differs"])).code == 1
    assert "another build" in check(*rig_result(report, build_id="0" * 16)).err
    assert "emulator" in check(*rig_result(report, emulated=True, latency=None)).err


def test_junit_and_markdown_hold_the_verdict_and_keep_text_as_text(check, report):
    rig = rig_result(report, passed=False, failures=[*HOSTILE, "\x1b[2J ![x](y)"])
    assert check(*rig, "--ram", 1, "--junit", "ci/j.xml", "--markdown", "ci/m.md").code == 1
    suite = ElementTree.parse("ci/j.xml").find("testsuite")
    failed = [case.get("name") for case in suite if case.find("failure") is not None]
    assert failed == ["RAM", "rig failures"] and suite.get("failures") == "2"
    assert all(text in suite.find("system-out").text for text in HOSTILE)
    html = MarkdownIt().enable("table").render(Path("ci/m.md").read_text())
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert {node.tag for node in page.iter()} <= {
        "div",
        "h3",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "p",
        "strong",
    }
    assert [p.text.replace("\u2060", "") for p in page.iter("p")][1:4] == list(HOSTILE)


def firmware(build_id, static_ram):
    """An Xtensa ELF with the section names of the ESP32's SDK."""
    source = f"""
        __attribute__((section(".flash.rodata"))) const char id[5000] = "{build_id}";
        __attribute__((section(".dram0.data"))) char data[100] = {{1}};
        __attribute__((section(".bss.big"))) char bss[{static_ram - 100}];
    """
    Path("link.ld").write_text("SECTIONS { .dram0.bss : { *(.bss.big) } }")
    esp32 = toolchain_for("esp32")
    compiled = esp32.object({"firmware.c": source})
    subprocess.run(
        ["xtensa-lx106-elf-ld", "-T", "link.ld", compiled, "-o", "firmware.elf"], check=True
    )
    return "--elf", "firmware.elf"


def test_a_firmwares_own_sizes_are_checked(check, report):
    found = findings(check(*firmware(report["build_id"], 124_580)))
    assert found["firmware static RAM"]["passed"] and found["firmware flash"]["value"] == 5100
    assert "1 B over" in check(*firmware(report["build_id"], 124_581)).err
    flag = firmware(report["build_id"], 1000)
    Path("firmware.bin").write_bytes(bytes(65_537))
    entry = struct.Struct("<2sBBLL16sL")
    nvs = entry.pack(b"\xaa\x50", 1, 2, 0x9000, 0x5000, b"nvs", 0)
    app = entry.pack(b"\xaa\x50", 0, 16, 0x10000, 0x10000, b"app0", 0)
    Path("partitions.bin").write_bytes((nvs + app).ljust(0xC00, b"\xff"))
    assert "firmware flash is 65,537 B, and its limit 65,536 B" in check(*flag).err
    assert "another build" in check(*firmware("0" * 16, 1000)).err
    Path("firmware.elf").write_bytes(Path("firmware.elf").read_bytes()[:900])
    assert "not a whole ELF" in check(*flag).err


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_ci_examples_run_and_leave_their_artifacts(pvc, report, name):
    document = yaml.safe_load((ROOT / "ci" / name).read_text())
    if "jobs" in document:
        steps = document["jobs"]["gate"]["steps"]
        lines, kept = [step.get("run", "") for step in steps], steps[-1]["with"]["path"].split()
    else:
        lines, kept = document["model"]["script"], document["model"]["artifacts"]["paths"]
    [line] = (line for line in lines if line.startswith("pvc "))
    words = line.replace('"$GITHUB_STEP_SUMMARY"', "pvc-check.md").split()[1:]
    assert pvc(*words).code == 0 and all(Path(path).is_file() for path in kept)
    installed = next(line for line in lines if "apt-get install" in line).split()
    for core in ("esp32", "cortex-m7", "cortex-a72"):
        assert set(toolchain_for(core).tools().values()) <= set(installed)
    with Path("pvc.toml").open("a") as file:
        file.write("ram = 10")
    assert pvc(*words).code == 1 and "FAILED" in Path("pvc-check.md").read_text()
    assert ElementTree.parse("pvc-junit.xml").find(".//*[@name='RAM']/failure") is not None
