"""An int8 model as C for this computer, which gives the same bytes as every other target."""

import hashlib
import json
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from pvc.common.resources import PACKAGE, TARGETS, TEMPLATES
from pvc.device.tools import cached, digest_of_files
from pvc.device.zig import load_library
from pvc.runtime.app import App
from pvc.runtime.model import Model
from pvc.runtime.native import ThreadedEngine, aligned_copy


def compiled_here(path: Path, description: App) -> Model:
    """A `.tflite` is planned and compiled once, and then found in the cache."""
    content, name = path.read_bytes(), description.name
    recipe = [hashlib.sha256(content).hexdigest(), name, _generator()]
    with ZipFile(cached(".zip", recipe, lambda work: _plan(path, content, name, work))) as archive:
        files, flags, blocks = json.loads(archive.read("code.json"))
        weights = aligned_copy(archive.read("weights"))
    engine = ThreadedEngine(load_library(files, flags), description, blocks, weights)
    return Model(engine, description)


def _plan(path: Path, content: bytes, name: str, work: Path) -> Path:
    from pvc.backend.compile import compile_graph
    from pvc.backend.compiled import Machine, Objective
    from pvc.backend.core import load_core
    from pvc.formats.load import naming
    from pvc.formats.tflite import read_tflite

    with naming(path):
        model = compile_graph(
            read_tflite(content), name, Machine(load_core("host")), Objective("speed")
        )
    files = {file: text for file, text in model.files.items() if file != f"{name}_weights.c"}
    flags = [*model.cflags, f"-D{name.upper()}_EXTERNAL_WEIGHTS"]
    with ZipFile(work / "code.zip", "w") as archive:
        archive.writestr("code.json", json.dumps([files, flags, [b.size for b in model.blocks]]))
        archive.writestr("weights", model.weights)
    return work / "code.zip"


@cache
def _generator() -> str:
    """What changes with any new or edited pvc: its Python, its kernels and its cores' prices."""
    return digest_of_files(PACKAGE, TEMPLATES, TARGETS)
