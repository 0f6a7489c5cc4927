"""A task is one folder: `data/level` goes into a copy of the package, and nothing is edited."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pvc

ROOT = Path(pvc.__file__).parents[2]
SCRIPT = """
import json
from pathlib import Path
from pvc import load
from pvc.build.pipeline import build
from pvc.check.gate import check
from pvc.cli.main import pvc
from support import firmware, openmv, projects

projects.write_project(Path.cwd())
keys = {"task": "level", "pixel_range": "0:1", "camera": {"warm_up_frames": 0}}
frames = [firmware.light_frame(level) for level in (210, 210, 45)]
host = build("light.tflite", target="host", out="host", **keys)
model = load(host.folder)
esp32 = firmware.Firmware(firmware.portable_build("light.tflite", Path("esp32").absolute(), **keys))
camera = openmv.Camera(build("light.tflite", target="openmv-h7", out="openmv", **keys), "drive")
wide = [frame[..., ::-1].repeat(2, 0).repeat(2, 1)[:120, :160] for frame in frames]
print(json.dumps({
    "python": [model.step(frame, "rgb565-high").mean for frame in frames],
    "esp32": esp32.run(frames).notes["mean"],
    "openmv": [line["mean"] for line in camera.run(frames=wide).lines],
    "gate": check("host", data="images").findings[-1].value,
}))
pvc(["eval", "host", "images"])
"""


def test_a_new_folder_reaches_every_platform_and_the_gate(tmp_path):
    package = tmp_path / "compiler/pvc"
    shutil.copytree(ROOT / "compiler/pvc", package)
    shutil.copytree(Path(__file__).parent / "data/level", package / "tasks/level")
    for name in ("templates", "targets"):
        (tmp_path / name).symlink_to(ROOT / name)
    paths = os.pathsep.join([str(package.parent), str(Path(__file__).parents[1])])
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}
    )
    first, *table = printed.decode().splitlines()
    found = json.loads(first)
    assert found["python"] == found["esp32"] == found["openmv"]
    first_mean, second_mean, third_mean = found["python"]
    assert second_mean > 240 and abs(first_mean - 125) < 5 and abs(third_mean - 125) < 5
    assert found["gate"] == 1 and ["right", "1", "-"] in map(str.split, table)
