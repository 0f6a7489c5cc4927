"""Times each command and its Python interface at a usual size and at ten times it.

    python benchmarks/commands.py [WORD...]      only the cases whose name holds a word

Times are CPU seconds, with those of child processes. A command's time includes starting Python and
importing; the Python interface's does not. All inputs are made here. It needs the `dev` extra.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pvc
from pvc.build.pipeline import build
from pvc.build.survey import survey
from pvc.check.doctor import examine
from pvc.check.gate import check
from pvc.cli.new_project import start_project
from pvc.cli.output import print_table
from pvc.data.frames import read_frames
from pvc.data.video import write_video
from pvc.evaluate.folder import evaluate_folder
from pvc.evaluate.profile import profile
from pvc.hil.connect import connect
from pvc.hil.verification import verify
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.platforms.registry import all_boards
from pvc.project.folder import open_build
from pvc.tomlfile import load_toml
from pvc.vision.native import runtime_library
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.measuring import measure_files
from pvc_host.pipe.survey import Given
from pvc_host.pipe.unwrapping import Style, unwrap_files
from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.station.recognition import open_pipeline, read_classes
from pvc_models.scenes.frame_folders import write_stills
from support.networks import network
from support.plain_pipe import plain_frame
from support.projects import save
from support.servers import station_process
from support.toys import scene, toy_backbone

PVC = str(Path(sys.executable).with_name("pvc"))
# A child starts with its parent's peak memory, so a small process stands between.
METER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
DB, PIPE = "sqlite:///station.db", "--diameter-mm 200 --fov-deg 80"
GIVEN = Given(200, Lens.from_fov(80, False, 0))
RANDOM = np.random.default_rng(0)
servers = ExitStack()


def picture():
    patches = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
    return np.asarray(Image.fromarray(patches).resize((320, 240), Image.Resampling.BICUBIC))


def images(count, classes=4):
    for index in range(count):
        Path(f"images/{index % classes}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture()).save(f"images/{index % classes}/{index}.jpg")


def layers(count):
    save(network("separable", 96, count // 2, 8, classes=4), Path("model.tflite"))


def weights(kilobytes):
    save(network("plain", 32, 4, round(1.5 * kilobytes**0.5), classes=4), Path("model.tflite"))


def float_model(count):
    graph = GraphBuilder()
    x = graph.input("image", (1, 64, 64, 3))
    for width in (8, 16, 32, 32):
        filters = RANDOM.normal(0, (4 * x.shape[-1]) ** -0.5, (width, 3, 3, x.shape[-1]))
        conv = ops.Conv2D(stride=(2, 2), activation=ops.Activation.RELU)
        x = graph.add(conv, x, graph.constant(filters))
    dense = graph.constant(RANDOM.normal(0, 0.2, (10, x.size)))
    x = graph.add(ops.FullyConnected(), graph.reshape(x, (1, x.size)), dense)
    save(graph.finish([graph.add(ops.Softmax(), x)]), Path("model.tflite"))
    images(count, classes=1)


def built(count, classes=4):
    save(network("separable", 64, 6, 8, classes=classes), Path("model.tflite"))
    build("model.tflite", out="out", pixel_range="0:1")
    pvc.load("out")  # compiles it into the cache
    images(count, classes)


def deep_build(count):
    layers(count)
    build("model.tflite", out="out")


def video(frames):
    built(0)
    with write_video(Path("drive.mp4"), 10) as append:
        for _ in range(frames):
            append(picture())


def emulated(_):
    built(0)
    rig(1)


def rig(vectors):
    with connect(open_build(Path("out")), "emulator") as board:
        assert verify(board, vectors, 0, ()).passed


def profiled(_):
    found = open_build(Path("out"))
    profile(found.model_code(), found.report.layers, "esp32")


def pipes(count):
    frame, mask = plain_frame(0, fov_deg=80, diameter_mm=200).save(Path(), "pipe")
    for folder, file in (("frames", frame), ("masks", mask)):
        Path(folder).mkdir()
        for index in range(count):
            shutil.copy(file, f"{folder}/{index}.png")


def objects(classes):
    toy_backbone(Path("toy.onnx"))
    images(12 * classes, classes)


def learn(_):
    with open_pipeline(DB, backbone="toy.onnx") as pipeline:
        pipeline.learn(read_classes(Path("images")))


def learnt(count):
    objects(5)
    learn(5)
    Path("frames").mkdir()
    for index in range(count):
        Image.fromarray(scene("red", seed=index)).save(f"frames/{index}.png")


def recognize(_):
    with open_pipeline(DB, backbone="toy.onnx") as pipeline:
        for frame in read_frames("frames"):
            pipeline.recognize(frame.pixels)


def serving(count):
    learnt(count)
    serve()


def served_fleet(robots):
    """A whole station's life, with robots that send 20 frames each."""
    with servers:
        serve()
        fleet(robots)


def serve():
    flags = ("--backbone", "toy.onnx", "--mqtt-port", 0, "--no-page")
    broker = servers.enter_context(station_process(*flags)).addresses["broker"]
    Path("robot.toml").write_text(f'id = "robot"\nbroker = "{broker}"')


def fleet(robots):
    broker = load_toml(Path("robot.toml"), Connection).broker

    def drive(number):
        with Robot(Connection(id=f"r{number}", broker=broker), max_age=60) as robot:
            for frame in read_frames("frames"):
                assert robot.send(frame.pixels).result().status == "ok"

    with ThreadPoolExecutor(robots) as pool:
        list(pool.map(drive, range(robots)))


def train(_):
    from pvc_models.training import run
    from pvc_models.training.job import Options

    run.train("classifier", Options(data=Path("images"), epochs=2, size=32), Path("t"), str)


def watch(source):
    return lambda _: sum(1 for _ in pvc.load("out").watch(source))


def building(**keys):
    return lambda _: build("model.tflite", **keys)


def score(_):
    evaluate_folder(pvc.load("out"), Path("images"))


def measure(_):
    measure_files([Path("frames")], [Path("masks")], GIVEN, PoseEstimator.load(None))


def unwrap(_):
    unwrap_files([Path("frames")], GIVEN, PoseEstimator.load(None), Path("wall"), Style())


@dataclass(frozen=True)
class Case:
    command: str  # {} is the size
    python: Callable[[int], object] | None
    prepare: Callable[[int], object] = int
    size: int = 0  # the usual one
    unit: str = ""
    ends: bool = True  # a server does not, so `python` runs it

    @property
    def name(self):
        words = self.command.split()
        name = " ".join(words[: 2 if words[0] in ("pipe", "station") else 1])
        return f"{name}, {self.unit}" if self.unit else name


QUANTIZE = building(calibration="images", pixel_range="0:1")
CASES = [
    Case("--help", None),
    Case("targets", lambda _: all_boards()),
    Case("doctor", lambda _: examine()),
    Case("init", lambda _: start_project()),
    Case("inspect model.tflite", lambda _: survey("model.tflite"), layers, 30, "layers"),
    Case("build model.tflite", building(), layers, 30, "layers"),
    Case("build model.tflite", building(), weights, 200, "kB of weights"),
    Case(
        "build model.tflite --board h7-plus",
        building(board="h7-plus"),
        layers,
        30,
        "layers, OpenMV",
    ),
    Case("build model.tflite --board pi4", building(board="pi4"), layers, 30, "layers, Pi"),
    Case(
        "build model.tflite --calibration images --pixel-range 0:1",
        QUANTIZE,
        float_model,
        100,
        "calibration images",
    ),
    Case("check out", lambda _: check("out"), deep_build, 30, "layers"),
    Case("run out images", watch("images"), built, 200, "images"),
    Case("run out drive.mp4", watch("drive.mp4"), video, 300, "video frames"),
    Case("eval out images", score, built, 200, "images"),
    Case("eval out images", score, lambda n: built(1000, n), 50, "classes"),
    Case("profile out", profiled, deep_build, 30, "layers"),
    Case("hil out --port emulator --vectors {}", rig, emulated, 10, "vectors"),
    Case("train classifier images --epochs 2 --size 32", train, images, 200, "images"),
    Case("pipe simulate --count {}", lambda n: write_stills(Path("s"), n), int, 60, "frames"),
    Case(f"pipe measure frames --mask masks {PIPE}", measure, pipes, 10, "frames"),
    Case(f"pipe unwrap frames {PIPE}", unwrap, pipes, 10, "frames"),
    Case("station learn images --backbone toy.onnx", learn, objects, 5, "classes"),
    Case("station recognize frames --backbone toy.onnx", recognize, learnt, 30, "frames"),
    Case("robot frames --settings robot.toml", lambda _: fleet(1), serving, 30, "frames"),
    Case("station serve", served_fleet, lambda _: learnt(20), 3, "robots", ends=False),
]


def timed(case, size):
    """The command's seconds and peak MiB, and the Python interface's seconds."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), servers:
        Path("command").mkdir()
        with chdir("command"):
            os.environ["PVC_CACHE"] = "cache"
            runtime_library.__wrapped__()  # into the new cache, as after any first use
            case.prepare(size)
        shutil.copytree("command", "python")
        call = [sys.executable, "-c", METER, PVC, *case.command.format(size).split()]
        used = subprocess.check_output(call, cwd="command").split() if case.ends else (0, 0)
        with chdir("python"):
            before = sum(os.times()[:4])
            if case.python:
                case.python(size)
            return *map(float, used), sum(os.times()[:4]) - before


def main():
    rows = []
    for case in CASES:
        if sys.argv[1:] and not any(word in case.name for word in sys.argv[1:]):
            continue
        sizes = [case.size, 10 * case.size] if case.size else [0]
        command, memory, python = zip(*(timed(case, size) for size in sizes), strict=True)
        columns = [
            " / ".join(f"{size:,}" for size in sizes if size),
            " / ".join(f"{seconds:.2f}" for seconds in command if case.ends),
            " / ".join(f"{seconds:.2f}" for seconds in python if case.python),
            " / ".join(f"{peak:.0f}" for peak in memory if case.ends),
        ]
        rows.append((case.name, *columns))
        print(*rows[-1], sep="  |  ", file=sys.stderr)
    print_table(("pvc", "size", "command, s", "Python, s", "peak MiB"), rows)


if __name__ == "__main__":
    main()
