"""The very .mpy of a build, imported by a real MicroPython on an emulated Arm core."""

import numpy as np
import pytest

from pvc.errors import CheckFailed
from pvc.ir import ops
from pvc.ir.quantization import to_real
from pvc.platforms.openmv import mpy
from support import builds
from support.grower import Grower, random_bytes
from support.networks import conv, dense
from support.oracle import run_oracle

MODEL = "from net_vision import Model\nmodel = Model()\n"
CHURN = "import gc; gc.collect(); junk = [bytearray(b'U' * 999) for _ in range(300)]\n"


def outputs_on(camera, graph, script=MODEL, **options):
    """Three inferences against the oracle's, with the collector at work between them."""
    random = np.random.default_rng(0)
    samples = list(zip(*(random_bytes(random, t, 3) for t in graph.inputs), strict=True))
    for number, sample in enumerate(samples):
        for index, value in enumerate(sample):
            (camera.drive / f"in{number}{index}").write_bytes(value.tobytes())
        files = ", ".join(f"open('in{number}{i}', 'rb').read()" for i in range(len(sample)))
        script += f"print([list(output) for output in model.run({files}).outputs])\n" + CHURN
    session = camera.run(script, **options)
    expected = [[list(out.tobytes()) for out in run_oracle(graph, sample)] for sample in samples]
    assert (session.error, session.lines) == ("", expected)


def test_it_gives_the_oracles_bytes(classifier, camera_for):
    outputs_on(camera_for(classifier), classifier.int8_graph())


def test_several_inputs_and_outputs_keep_their_order(tmp_path, camera_for):
    build = builds.two_way(tmp_path, "openmv-h7")
    camera = camera_for(build)
    outputs_on(camera, build.int8_graph())
    (camera.drive / "robot.py").write_text(
        "import sys\n"
        "def fill(view, size): view[:] = bytes(range(size)); return True\n"
        "def fill_inputs(inputs): return fill(inputs[0], 20) and fill(inputs[1], 12)\n"
        "def on_result(result, done=[]): done and sys.exit(); done.append(1)\n"
        "def on_stop(): print('stopped')\n"
    )
    line, last = camera.run().lines
    graph = build.int8_graph()
    stored = run_oracle(graph, [np.arange(size, dtype=np.int8)[None] for size in (20, 12)])
    real = [
        pytest.approx(to_real(*pair)[0], abs=1e-5)
        for pair in zip(stored, graph.outputs, strict=True)
    ]
    assert (line["outputs"], last) == (real, "stopped")


@pytest.mark.parametrize("shift", [0, 4])
def test_weights_are_read_in_place_from_romfs(classifier, camera_for, shift):
    """OpenMV IDE repacks the image, and aligns files only to 4 bytes."""
    camera = camera_for(classifier)
    weights = camera.drive / "net_weights.bin"
    image = mpy.rom_image(weights.name, weights.read_bytes())
    (camera.drive / "rom.img").write_bytes(bytes(shift) + image)
    weights.unlink()
    mount = "import vfs; rom = open('rom.img', 'rb').read()\n"
    mount += f"vfs.mount(vfs.VfsRom(memoryview(rom)[{shift}:]), '/rom')\n"
    check = "assert type(model.memory[1]) is memoryview\n"
    outputs_on(camera, classifier.int8_graph(), mount + MODEL + check)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def later_format(path):
    """As an older firmware sees it. The file's sum stays the same."""
    content = bytearray(path.read_bytes())
    content[1:4:2] = content[1] + 1, content[3] - 1
    path.write_bytes(content)


def other_build(path):
    path.write_text(path.read_text().replace('BUILD_ID = "', 'BUILD_ID = "0'))


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("net_weights.bin", lambda path: path.unlink(), "net_weights.bin is missing: copy all"),
        ("net_weights.bin", cut_short, "net_weights.bin is cut short"),
        ("net_weights.bin", lambda path: flip(path, 100), "net_weights.bin is damaged"),
        ("net_native.mpy", lambda path: path.unlink(), "net_native.mpy is missing"),
        ("net_native.mpy", later_format, "install OpenMV firmware 4.6.20 or later"),
        ("net_native.mpy", cut_short, "net_native.mpy is damaged"),
        ("net_native.mpy", lambda path: flip(path, 999), "net_native.mpy is damaged"),
        ("net_vision.py", other_build, "net_native.mpy is from another build"),
    ],
)
def test_a_bad_file_is_named_with_the_fix(classifier, camera_for, name, harm, message):
    camera = camera_for(classifier)
    harm(camera.drive / name)
    session = camera.run()
    assert message in session.error
    assert session.did("led") == [["LED_RED", True]]


def test_too_little_heap_says_how_much_and_what_to_do(classifier, camera_for):
    script = (
        "import net_vision, gc; gc.collect(); room = bytearray(6000); taken = []\n"
        "try:\n while True: taken.append(bytearray(500))\n"
        "except MemoryError: room = None\n"
        "net_vision.Model()"
    )
    error = camera_for(classifier).run(script, heap="96k").error
    assert "do not fit the heap" in error and "lower --ram" in error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("model.predict(b'pixels')", "a frame must be an image, not bytes"),
        ("model.predict(Image(64).describe((8, 8), JPEG))", "must be GRAYSCALE or RGB565"),
        ("model.predict(Image(64).describe((8, 8), RGB565))", "bytes do not match its size"),
        ("model.predict(Image(0).describe((0, 0), RGB565))", "bytes do not match its size"),
        ("model.run(bytes(5))", "the inputs take [1728] bytes, and these have [5]"),
        ("model.native.run((bytearray(4),) * 9)", "this is not the model's memory"),
        ("model.native.tensor(model.memory, 2)", "no such tensor"),
    ],
)
def test_a_wrong_argument_is_an_exception(classifier, camera_for, call, message):
    assert message in camera_for(classifier).run(f"from board import *\n{MODEL}{call}").error


def heavy(weight_bytes):
    g = Grower(0)
    x = conv(g, g.input((1, 64, 64, 1)), 4, stride=4)
    x = g.add(ops.Reshape((1, x.size)), x)
    return g.finish(g.add(ops.Softmax(), dense(g, dense(g, x, weight_bytes // 1024), 4)))


def test_the_plain_h7s_disk_then_its_heap_are_the_limits(tmp_path):
    keys = {"board": "h7", "pixel_range": "0:1"}
    with pytest.raises(CheckFailed, match="only with an SD card or in its ROMFS"):
        builds.built(tmp_path, heavy(110_000), "openmv-h7", **keys)
    with pytest.raises(CheckFailed, match="only in custom firmware"):
        builds.built(tmp_path, heavy(400_000), "openmv-h7", **keys)
    build = builds.built(tmp_path, heavy(400_000), "openmv-h7", flash="1MB", **keys)
    assert "only in custom firmware" in " ".join(build.report.notes)
    assert not (build.folder / "camera/net_weights.bin").exists()


def test_the_firmware_runs_in_the_heap_that_its_report_claims(tmp_path, camera_for):
    keys = {"pixel_range": "0:1", "uart": {}, "camera": {"warm_up_frames": 0}}
    build = builds.built(tmp_path, heavy(110_000), "openmv-h7", board="h7", flash="200kB", **keys)
    assert "SD card" in " ".join(build.report.notes) and (build.folder / "romfs.img").exists()
    camera, frame = camera_for(build), builds.floor(70)
    start = f"import gc; gc.collect(); board.Sensor.img = board.Image({frame.size})\n"
    [[stand_ins]] = camera.run(start + "print([gc.mem_alloc()])").lines
    ram = build.report.ram
    # This MicroPython keeps native code outside its heap, and the stand-ins and the frame inside.
    code = (camera.drive / "net_native.mpy").stat().st_size
    heap = ram.firmware + sum(ram.blocks) - code + stand_ins
    session = camera.run(start + "import main", frames=[frame] * 20, heap=heap)
    assert (session.error, len(session.lines)) == ("", 20)
    on_disk = sum(
        -(-path.stat().st_size // 512) * 512 for path in (build.folder / "camera").iterdir()
    )
    assert on_disk <= build.report.flash.total + build.report.flash.firmware
