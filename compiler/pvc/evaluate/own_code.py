"""Runs a build's own sources on its own core, and compares every byte with the int8 model's.

Scores come from the int8 model compiled for this computer. This test ties them to the firmware.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from pvc.data.images import list_images, read_image
from pvc.device.toolchain import toolchain_for
from pvc.errors import CheckFailed, Refusal
from pvc.evaluate.execute import execute
from pvc.ir.graph import Array, Graph, Tensor
from pvc.ir.interpreter import run_graph
from pvc.platforms.selftest import pattern_inputs
from pvc.project.folder import Build
from pvc.project.manifest import read_manifest
from pvc.vision import Preprocessor

_MACS = 100_000_000  # in all, so that a large model gets fewer inputs
_FEWEST_INPUTS, _MOST_INPUTS = 2, 8
_SOURCES_AND_PAGES = (".c", ".h", ".S", ".cpp", ".md", ".html")


@dataclass(frozen=True)
class OwnCode:
    result: Literal["passed", "failed", "not run"]
    detail: str


def made_up_input(tensor: Tensor, number: int) -> Array:
    """Noise, both extremes, and then patches of many sizes, which reach deeper than noise does."""
    limits, random = np.iinfo(tensor.dtype), np.random.default_rng([number, tensor.size])
    if number in (1, 2):
        return np.full(tensor.shape, limits.min if number == 1 else limits.max, tensor.dtype)
    values = random.integers(limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True)
    for axis, length in enumerate(tensor.shape[:-1] if number else ()):
        patch = int(random.integers(1, length // 2 + 2))
        values = values.take(np.arange(length) // patch, axis)
    return values


def _inputs(build: Build, graph: Graph, images: Path | None) -> list[list[Array]]:
    """The firmware's own test at boot, some patches, and a spread of the user's images."""
    count = min(max(_MACS // max(build.report.macs, 1), _FEWEST_INPUTS), _MOST_INPUTS)
    samples = [pattern_inputs(graph.inputs)]
    samples += ([made_up_input(t, 3 + n) for t in graph.inputs] for n in range(count // 2))
    about = build.report
    paths = list_images(images) if images and images.is_dir() else []
    if paths and about.preprocessing and len(about.inputs) == 1:
        preprocess = Preprocessor(about.preprocessing, about.inputs[0].encoding)
        spread = paths[:: -(-len(paths) // count)]
        samples += ([preprocess(read_image(path))[None]] for path in spread)
    return samples


def _is_whole_library(content: bytes) -> bool:
    try:
        segments = list(ELFFile(io.BytesIO(content)).iter_segments())
    except ELFError:
        return False
    return bool(segments) and all(s["p_offset"] + s["p_filesz"] <= len(content) for s in segments)


def require_intact_files(build: Build) -> None:
    """An OpenMV camera and a Pi run files that were made from the sources, and not the sources."""
    manifest = read_manifest(build.folder)
    if manifest is None:
        raise CheckFailed(f"{build.folder}: its list of files is missing: run `pvc build` again")
    damaged = [
        name for name in manifest.altered(build.folder) if not name.endswith(_SOURCES_AND_PAGES)
    ] or [
        name
        for name in manifest.generated
        if name.endswith(".so") and not _is_whole_library((build.folder / name).read_bytes())
    ]
    if damaged:
        raise CheckFailed(
            f"{build.folder / damaged[0]} is not as it was built: delete it, and build again"
        )


def run_own_code(build: Build, images: Path | None = None) -> OwnCode | None:
    """None for an ONNX build, which is scored by the very file that it ships."""
    if build.report.runtime != "c":
        return None
    core = build.board.core
    try:
        if toolchain := toolchain_for(core):
            toolchain.require_tools()
    except Refusal as missing:
        return OwnCode("not run", str(missing))
    code, graph = build.model_code(), build.int8_graph()
    assert graph
    samples = _inputs(build, graph, images)
    try:
        require_intact_files(build)
        found = execute(code, core, samples).outputs
    except CheckFailed as failure:
        return OwnCode("failed", str(failure))
    wrong = sum(
        [output.tobytes() for output in outputs] != [o.tobytes() for o in run_graph(graph, sample)]
        for sample, outputs in zip(samples, found, strict=True)
    )
    place = f"an emulated {core}" if toolchain else "this computer"
    if wrong:
        return OwnCode(
            "failed",
            f"on {place}, the build's sources give other bytes than the int8 model for {wrong} "
            f"of {len(samples)} inputs",
        )
    return OwnCode(
        "passed",
        f"on {place}, the build's sources give the int8 model's bytes for {len(samples)} inputs",
    )
