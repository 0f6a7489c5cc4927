import re
from pathlib import Path

import numpy as np
import pytest

from pvc import ops
from pvc.ir.builder import GraphBuilder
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


def test_a_model_that_needs_psram_is_told_so_and_shown_the_cost(pvc, build):
    model = save(int8_graph(float_graph(side=300, width=4)), Path("large.tflite"))
    done = build(model)
    assert done.code == 1 and "PSRAM" in done.err
    flags = suggestion(done.err, "--ram")
    ram = build(model, *flags).json["ram"]
    inside = [size for i, size in enumerate(ram["blocks"]) if i not in ram["external_blocks"]]
    assert ram["external_blocks"] and max(inside, default=0) <= 110_000
    assert "PSRAM costs" in pvc("build", model, *flags).out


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
