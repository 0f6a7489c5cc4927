import re
from pathlib import Path

import numpy as np
import pytest

from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.platforms.registry import load_board
from support.projects import float_graph, int8_graph, save


def suggestion(message, flag):
    return re.search(rf"{flag} \S+(?= would fit)", message)[0].split()


@pytest.mark.parametrize(
    ("flag", "value", "key"),
    [("--ram", "200", "ram"), ("--flash", "200", "flash"), ("--latency", "1us", "latency")],
)
def test_over_budget_names_the_layer_the_excess_and_a_flag_that_fits(build, flag, value, key):
    done = build("light.tflite", flag, value)
    assert done.code == 1 and not Path("out").exists()
    assert any(repr(layer["name"]) in done.err for layer in done.json["layers"])
    if key != "latency":
        assert f"{done.json[key]['total'] - 200:,} B over" in done.err
    assert build("light.tflite", *suggestion(done.err, flag)).code == 0


def test_the_default_budgets_are_what_the_camera_and_the_sdk_leave(build):
    report = build("light.tflite").json
    assert report["ram"]["firmware"] > 24_576  # the camera's DMA buffer alone
    assert report["ram"]["budget"] == 240_000 - report["ram"]["firmware"]
    assert report["flash"]["budget"] == 3_145_728 - report["flash"]["firmware"] < 3_000_000


def test_a_model_that_needs_psram_gets_it_and_is_shown_the_cost(pvc, build):
    model = save(int8_graph(float_graph(side=300, width=4)), Path("large.tflite"))
    report = build(model).json
    ram = report["ram"]
    inside = [size for i, size in enumerate(ram["blocks"]) if i not in ram["external_blocks"]]
    assert ram["external_blocks"] and max(inside, default=0) <= 110_000
    assert ram["total"] <= ram["budget"] and not report["warnings"]
    assert report["latency"]["ms"] <= 1.25 * build(model, "--ram", "4MB").json["latency"]["ms"]
    summary = pvc("build", model, "--input", "array").out  # a camera's frame would stream
    assert "PSRAM costs" in summary and "on both cores" in summary

    done = build(model, "--ram", "100kB")
    assert done.code == 1 and "PSRAM" in done.err
    assert build(model, *suggestion(done.err, "--ram")).code == 0


def test_a_model_that_fits_internal_ram_leaves_psram_alone(build):
    ram = build("light.tflite", "--optimize", "speed").json["ram"]
    assert not ram["external_blocks"] and ram["budget"] < 240_000


def test_a_float_model_that_cannot_fit_is_refused_before_it_is_calibrated(build):
    Path("small.toml").write_text('extends = "esp32cam"\n[memory]\nflash = "600kB"')
    graph, random = GraphBuilder(), np.random.default_rng(0)
    weights = graph.constant(random.normal(size=(600, 1000)))
    output = graph.add(ops.FullyConnected(), graph.input("x", (1, 1000)), weights)
    flags = save(graph.finish([output]), Path("wide.tflite")), "--board", "small.toml"
    done = build(*flags)  # with no data to calibrate on
    assert done.code == 1 and "not calibrated" in done.err
    np.save("inputs.npy", random.normal(size=(20, 1000)).astype(np.float32))
    assert build(*flags, "--calibration", "inputs.npy", *suggestion(done.err, "--flash")).code == 0


def test_a_model_over_the_partition_is_told_which_one_would_hold_it(build):
    Path("small.toml").write_text('extends = "esp32cam"\n[memory]\nflash = "600kB"')
    graph = GraphBuilder()
    weights = graph.constant(np.random.default_rng(0).normal(size=(500, 1000)))
    output = graph.add(ops.FullyConnected(), graph.input("x", (1, 1000)), weights, name="wide")
    model = save(int8_graph(graph.finish([output])), Path("wide.tflite"))
    done = build(model, "--board", "small.toml")
    assert done.code == 1 and "an app partition of" in done.err and "'wide'" in done.err
    raised = build(model, "--board", "small.toml", *suggestion(done.err, "--flash"))
    assert "an app partition of" in raised.json["warnings"][0]


def ends_live_together(*channels):
    """An image, and outputs of 19,200 bytes for each channel, which are all live at the end."""
    graph, random = GraphBuilder(), np.random.default_rng(0)
    image = graph.input("x", (1, 120, 160, 1))
    filters = (graph.constant(random.normal(size=(count, 1, 1, 1))) for count in channels)
    outputs = [graph.add(ops.Conv2D(), image, weights) for weights in filters]
    return save(int8_graph(graph.finish(outputs)), Path("ends.tflite"))


@pytest.mark.parametrize("channels", [(5, 4), (3, 3, 3), (4, 3)])
def test_the_heap_holds_the_blocks_and_then_the_camera(build, channels):
    report = build(ends_live_together(*channels), "--pixel-range", "0:1").json
    ram, heap = report["ram"], [110_546, 110_546]
    inside = [size for i, size in enumerate(ram["blocks"]) if i not in ram["external_blocks"]]
    for size in [*sorted(inside, reverse=True), 19_200, 19_200, 32_768]:  # in the order of a boot
        roomy = [index for index, free in enumerate(heap) if free >= size]
        assert roomy, (size, heap)
        heap[roomy[0]] -= size


@pytest.mark.parametrize("flags", [(), ("--ram", "230kB")])
def test_blocks_that_neither_the_heap_nor_psram_holds_are_refused(build, flags):
    Path("bare.toml").write_text('extends = "esp32cam"\n[memory]\nexternal_ram = 0')
    done = build(ends_live_together(4, 3), "--pixel-range", "0:1", "--board", "bare.toml", *flags)
    assert done.code == 1 and "PSRAM" in done.err and "would fit" not in done.err


def test_budgets_that_move_each_other_are_advised_together(build):
    model = save(int8_graph(float_graph(side=32, width=16)), Path("small.tflite"))
    done = build(model, "--ram", "200", "--flash", "200", "--latency", "1us")
    flags = re.search(r"would fit under (.*) together", done.err)[1].split()
    assert flags[::2] == ["--ram", "--flash", "--latency"] and build(model, *flags).code == 0


@pytest.mark.parametrize("sram", ["40KiB", "4KiB"])
def test_the_plan_counts_the_heap_that_an_openmv_module_takes(build, sram):
    Path("tight.toml").write_text(f'extends = "h7-plus"\n[memory]\nram = "{sram}"')
    report = build("light.tflite", "--board", "tight.toml").json
    assert report["ram"]["external_blocks"] and not report["warnings"]


@pytest.mark.parametrize(
    ("memory", "regions"),
    [
        ("external_ram = 0", (110_000, 110_000)),
        ("largest_block = 110000", (110_000, 110_000)),
        ("Largest-Block = 80000", (80_000, 80_000, 80_000)),
        ("ram = 300000\nlargest_block = 200000", (200_000, 100_000)),
        ('regions = ["64KiB", 90000]', (90_000, 65_536)),
    ],
)
def test_a_board_file_gives_its_heap_in_either_way(tmp_path, memory, regions):
    (path := tmp_path / "mine.toml").write_text(f'extends = "esp32cam"\n[memory]\n{memory}')
    assert load_board(path).machine().regions == regions
