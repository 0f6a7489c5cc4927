import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from pvc import load
from pvc.build import pipeline
from pvc.device.zig import host_library, load_library
from pvc.formats.tflite import read_tflite
from pvc.ir.interpreter import trace
from pvc.project.folder import open_build
from support.projects import contents, float_graph, save


def test_with_nothing_at_all_the_shipped_model_is_built(pvc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = pvc("build")
    assert done.code == 0, done.err
    report = open_build(Path("firmware-out/pipe_features-esp32")).report
    assert report.board == "esp32cam" and "elbow" in report.labels and report.preprocessing
    for word in (
        "RAM",
        "Flash",
        "(modelled)",
        "pixels",
        "pvc flash firmware-out/pipe_features-esp32",
    ):
        assert word.strip("()") in done.out


@pytest.mark.parametrize("target", ["esp32", "openmv-h7", "pi", "host"])
def test_the_report_keeps_the_contract(build, target):
    printed = build("light.tflite", "--target", target, "--name", "net").json
    report = json.loads(Path("out/report.json").read_text())
    assert report.items() <= printed.items()
    assert [report[key] for key in ("format", "name", "target", "runtime")] == [
        1,
        "net",
        target,
        "c",
    ]
    for path in (
        report["header"],
        *report["sources"],
        *report["include_dirs"],
        "model.int8.tflite",
    ):
        assert Path("out", path).exists()
    (source,) = report["inputs"]
    assert (source["shape"], source["dtype"], source["zero_point"]) == (
        [1, 16, 16, 3],
        "int8",
        -128,
    )
    assert report["ram"]["total"] == sum(report["ram"]["blocks"]) + report["ram"]["stack"]
    assert report["latency"]["method"] == "modelled"


def test_the_same_inputs_give_the_same_bytes_in_any_folder_and_process(build, project, tmp_path):
    flags = ("--labels", "labels.txt", "--calibration", "images", "--pixel-range", "0:1")
    assert build("float.tflite", *flags).code == 0
    other = shutil.copytree(project, tmp_path / "other", ignore=shutil.ignore_patterns("out"))
    call = [sys.executable, "-X", "importtime", "-c", "from pvc.cli.main import main; main()"]
    done = subprocess.run(
        [*call, "build", other / "float.tflite", "--out", "deep/er", *flags],
        cwd=other,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        check=True,
    )
    assert contents(other / "deep/er") == contents(project / "out")
    assert b"tensorflow" not in done.stderr


def test_a_rebuild_keeps_the_callback_and_an_edited_generated_file_stops_it(build):
    header = Path("out", build("light.tflite").json["header"])
    assert build("light.tflite").json["written"] == []
    starters = json.loads(Path("out/pvc-manifest.json").read_text())["starters"]
    callback = Path("out", next(iter(starters)))
    callback.write_text("// my robot")
    written = build("light.tflite", "--window", 9).json["written"]
    assert "report.json" in written and "model.int8.tflite" not in written
    assert callback.read_text() == "// my robot"
    header.write_text("// edited")
    done = build("light.tflite")
    assert done.code == 2 and header.name in done.err and header.read_text() == "// edited"


@pytest.mark.parametrize("title", ["Label", "class_name", "# what it sees", "Classes:"])
def test_a_title_above_the_labels_is_no_label(build, title):
    Path("titled.txt").write_text(f"{title}\nup\ndown\nlabel\n")
    assert build("light.tflite", "--labels", "titled.txt", "--json").json["labels"] == [
        "up",
        "down",
        "label",
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("absent.tflite", 2, "absent.tflite: there is no such file"),
        ("cut.tflite", 2, "cut.tflite: "),
        ("images/dark/0.png", 2, "this is an image"),
        ("images", 2, "no saved_model.pb"),
        ("light.tflite --labels two.txt", 2, "two.txt: 2 labels, but the model has 3 classes"),
        ("light.tflite --labels absent.txt", 2, "absent.txt: No such file"),
        ("light.tflite --board esp32can", 2, "did you mean `esp32cam`"),
        ("light.tflite --target esp", 2, "did you mean `esp32`"),
        ("light.tflite --ram lots", 2, "--ram: 'lots' is not a size"),
        ("light.tflite --name stdio", 2, "try model_stdio"),
        ("light.tflite --runtime onnx", 2, "--target pi or host"),
        ("light.tflite --mean 0.5", 2, "after --pixel-range"),
        ("light.tflite --task grid", 2, "--task grid needs"),
        ("light.tflite --out labels.txt/out", 2, "labels.txt: this is a file"),
        ("float.tflite", 2, "--calibration"),
        ("light.tflite --input-size 32x32", 2, "fixed at 1x16x16x3"),
        ("huge.tflite --calibration images", 2, "the limits for int8 are"),
        ("light.tflite --ram 100", 1, "over the budget of 100 B"),
    ],
)
def test_a_failed_build_names_the_cause_and_leaves_the_earlier_one(
    build, project, arguments, code, message
):
    Path("cut.tflite").write_bytes(Path("light.tflite").read_bytes()[:700])
    save(float_graph(side=4000), Path("huge.tflite"))
    Path("two.txt").write_text("a\nb")
    assert build("light.tflite").code == 0
    before = contents(project)
    done = build(*arguments.split())
    assert (done.code, message in done.err) == (code, True), done.err
    assert contents(project) == before


def test_flags_win_over_keys_and_another_model_takes_no_keys(build):
    Path("pvc.toml").write_text('model = "light.tflite"\nlabels = "labels.txt"\nwindow = 9')
    assert (build().json["window"], build("--window", 3).json["window"]) == (9, 3)
    assert build("light.tflite").json["labels"] == ["dark", "grey", "light"]
    other = build(shutil.copy("light.tflite", "other.tflite"))
    assert other.json["labels"] == ["0", "1", "2"] and "was not used" in other.err


def test_class_folders_give_the_labels(build):
    assert build("light.tflite", "--labels", "images").json["labels"] == ["dark", "grey", "light"]


def test_labels_for_no_model_are_not_put_on_the_shipped_one(build):
    Path("pvc.toml").write_text('labels = ["a", "b", "c", "d", "e", "f"]')
    assert "names no model" in build().err


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("Café v2.int8", "Cafe_v2_int8"),
        ("96", "model_96"),
        ("猫", "model"),
        ("time", "model_time"),
        ("list", "model_list"),
        ("caf\udce9", "caf"),
    ],
)
def test_any_file_name_gives_a_c_prefix(project, stem, name):
    built = pipeline.build(shutil.copy("light.tflite", f"{stem}.tflite"), target="host")
    assert (built.report.name, built.folder) == (name, Path(f"firmware-out/{name}-host"))


def test_a_build_with_no_camera_does_not_lead_to_flashing(build):
    outcome = build("light.tflite", "--input", "array")
    assert "pvc flash" not in outcome.out and "robot.cpp" in outcome.out


def in_a_process(prelude, *arguments):
    code = f"{prelude}\nfrom pvc.cli.main import main\nmain()"
    call = [sys.executable, "-B", "-c", code, "build", "light.tflite", "--out", "out", *arguments]
    return subprocess.run(call, capture_output=True, text=True, check=False)


def test_a_disk_that_takes_no_more_leaves_the_earlier_build(build, project):
    build("light.tflite")
    before = contents(project)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    done = in_a_process(limit, "--name", "other")
    assert done.returncode == 2 and done.stderr.startswith("pvc: out/"), done.stderr
    assert contents(project) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_build_that_is_stopped_among_its_renames_can_be_run_again(build, project, stop):
    build("light.tflite")
    before = contents(project)
    prelude = (
        "import os, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "seen = []\n"
        "def watch(event, args):\n"
        "    if event == 'os.rename' and str(args[1]).endswith('out/report.json') and not seen:\n"
        f"        seen.append(1); os.kill(os.getpid(), {int(stop)})\n"
        "sys.addaudithook(watch)"
    )
    done = in_a_process(prelude, "--name", "other")
    assert done.returncode in (130, -signal.SIGKILL) and "Traceback" not in done.stderr
    assert stop == signal.SIGKILL or contents(project) == before
    assert build("light.tflite").code == 0
    assert contents(project) == before


@pytest.mark.parametrize("layer", ["0", "features"])
def test_a_model_stopped_at_a_layer_gives_that_layers_bytes(build, layer):
    report = build("light.tflite", "--stop-at", layer, "--target", "host").json
    assert report["task"]["kind"] == "raw"
    graph = read_tflite(Path("light.tflite").read_bytes())
    pixels = np.random.default_rng(0).integers(-128, 128, graph.inputs[0].shape, np.int8)
    wanted = dict(trace(graph, [pixels[None]]))[graph.nodes[0].output][0]
    np.testing.assert_array_equal(load("out").run(pixels).outputs[0], wanted)
    assert "from 0 to 3" in build("light.tflite", "--stop-at", "4").err


def section_sizes(code):
    with host_library(code.files, code.cflags).open("rb") as file:
        return {section.name: section["sh_size"] for section in ELFFile(file).iter_sections()}


def test_only_the_kernels_that_the_graph_needs_are_emitted(build):
    def code_bytes(*flags):
        build("light.tflite", "--target", "host", *flags)
        return section_sizes(open_build(Path("out")).model_code())[".text"]

    assert code_bytes("--stop-at", "features") < code_bytes("--stop-at", "logits") < code_bytes()


def test_the_header_states_the_arenas_exact_bytes_and_the_code_has_no_static_ram(build):
    report = build("light.tflite", "--target", "host").json
    code = open_build(Path("out")).model_code()
    sizes = (ctypes.c_size_t * len(report["ram"]["blocks"])).in_dll(
        load_library(code.files, code.cflags), "light_block_bytes"
    )
    assert list(sizes) == report["ram"]["blocks"]
    sections = section_sizes(code)
    assert sections[".text"] and not sections.get(".data") and not sections.get(".bss")


def test_a_hosts_modelled_time_is_only_in_its_report(pvc, project):
    done = pvc("build", "--target", "host", "--out", "out")
    assert done.code == 0 and "RAM" in done.out and "Latency" not in done.out
    assert open_build(Path("out")).report.latency.ms > 0
