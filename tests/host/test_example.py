"""The host project's C example, compiled as its README says."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from pvc import load
from support import builds

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def example(build, data, *arguments):
    sources = ["example.c", *map(str, (build.folder / "src").glob("*.c"))]
    flags = ["-O1", "-std=c99", "-Wall", "-Wextra", "-Werror", "-Isrc"]
    subprocess.run(["cc", *flags, *sources, "-o", "example"], cwd=build.folder, check=True)
    (build.folder / "data").write_bytes(data)
    command = ["./example", "data", *arguments]
    return list(map(json.loads, subprocess.check_output(command, cwd=build.folder).splitlines()))


def test_it_labels_frames_as_python_does(tmp_path):
    build, frames = builds.line_follower(tmp_path, "host"), []
    for line_at in (10, 70, 70, 130):
        frames.append(builds.floor(line_at)[..., None].repeat(3, axis=2))
    answers = map(load(build.folder).step, frames)
    lines = example(build, np.array(frames).tobytes(), "160", "120")
    assert [(line["label"], line["confidence"], line["smoothed"]) for line in lines] == [
        (one.label, one.confidence, one.smoothed) for one in answers
    ]


def test_it_prints_the_outputs_of_a_model_without_images(tmp_path):
    build, values = builds.two_way(tmp_path, "host"), np.arange(-16, 16, dtype=np.int8)
    outputs = load(build.folder).run(values[:20], values[20:]).outputs
    [line] = example(build, values.tobytes())
    for printed, spec, stored in zip(line["outputs"], build.report.outputs, outputs, strict=True):
        assert printed == pytest.approx(spec.encoding.decode(stored)[0], rel=1e-5)
