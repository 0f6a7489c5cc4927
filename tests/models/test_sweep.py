import numpy as np

from pvc.data.images import read_image
from pvc_models.networks.architecture import Architecture
from pvc_models.sweep.family import Candidate, candidates
from pvc_models.sweep.outcomes import Outcome, best


def test_the_default_family_spans_every_kind_of_network():
    family = candidates("pipe-features")
    parsed = [Architecture.parse(one.architecture) for one in family]
    assert {one.depth for one in parsed if one.family == "conv"} == {2, 3, 4, 5, 6}
    assert {one.attention for one in parsed} == {None, "se", "eca", "cbam"}
    assert {"separable", "mobilenet-v1", "mobilenet-v2"} < {one.family for one in parsed}
    assert len({one.size for one in family}) > 3


def test_only_mobilenets_start_from_imagenet():
    family = candidates("line-follow", [], ["conv3", "reference"], [], ["scratch", "imagenet"])
    assert [one for one in family if one.start == "imagenet"] == [
        Candidate("reference", None, "imagenet")
    ]


def test_the_best_is_the_most_accurate_that_fits_and_then_the_fastest():
    outcomes = [
        Outcome("too large", False, score=1.0, latency_ms=9),
        Outcome("slow", True, score=0.9, latency_ms=5),
        Outcome("fast", True, score=0.9, latency_ms=2),
        Outcome("poor", True, score=0.5, latency_ms=1),
        Outcome("collapsed"),
    ]
    assert best(outcomes, "accuracy").name == "fast"
    assert best(outcomes, "mae").name == "poor"


def test_a_sweep_builds_each_network_and_trains_it_only_once(pvc, bars, tmp_path):
    out = tmp_path / "sweep"
    command = ["sweep", "classifier", bars, "--out", out, "--epochs", 1, "--batch-size", 8]
    command += ["--architecture", "conv2", "--size", 16, "--size", 24]
    table = pvc(*command, "--json").json
    small, large = table["networks"]
    assert (small["name"], large["name"], table["best"]) == ("conv2_16", "conv2_24", "conv2_16")
    assert small["accuracy"] == large["accuracy"] == 1
    assert small["latency_ms"] < large["latency_ms"]
    assert np.ptp(read_image(out / "sweep.png")) > 100
    held_out = [
        sorted(path.name for path in (out / one["name"]).glob("held-out/*/*"))
        for one in (small, large)
    ]
    assert held_out[0] == held_out[1]

    again = pvc(*command, "--latency", f"{small['latency_ms'] / 20}ms")
    assert again.code == 1
    assert "Epoch" not in again.err
    assert "over the budget" in again.err
    assert again.out.count("100.0%") == 4
