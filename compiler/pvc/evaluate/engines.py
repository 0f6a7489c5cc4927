"""Chooses what runs a build on this computer: its C, an emulator, or ONNX Runtime."""

import ctypes
import threading
from collections.abc import Sequence
from dataclasses import replace

from pvc.device.zig import load_library
from pvc.errors import Refusal
from pvc.evaluate.host_code import compiled_here
from pvc.ir.graph import Array, Graph
from pvc.project.folder import INT8_MODEL, ONNX_MODEL, Build
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.model import Model
from pvc.runtime.native import ThreadedEngine
from pvc.runtime.onnx import OnnxEngine
from pvc.tasks.prediction import Prediction


def built_model(build: Build, *, emulate: bool = False) -> Model:
    report = build.report
    if emulate:
        return EmulatedModel(build)
    if report.runtime == "onnx":
        engine = OnnxEngine(build.folder / ONNX_MODEL)
        model = Model(engine, engine.description())
        model.turn = threading.Lock()  # each inference already uses every core
        return model
    if build.runs_natively:
        return _own_code(build)
    path = build.folder / INT8_MODEL
    if not path.is_file():
        raise Refusal(f"{path}: it is missing: run `pvc build` again")
    return compiled_here(path, build.report)


def _own_code(build: Build) -> Model:
    report = build.report
    library, blocks = load_library(build.model_files(), report.cflags), report.ram.blocks
    sizes = (ctypes.c_size_t * len(blocks)).in_dll(library, f"{report.name}_block_bytes")
    if tuple(sizes) != blocks:
        raise Refusal(f"{build.folder}: its report and its code differ: run `pvc build` again")
    return Model(ThreadedEngine(library, build.report, blocks), build.report)


def float_model(graph: Graph, description: App) -> Model:
    """The graph that a build was quantised from, behind that build's preprocessing and labels."""
    from pvc.formats.onnx.export import export_onnx

    engine = OnnxEngine(export_onnx(graph).SerializeToString(), threads=1)
    inputs, outputs = (
        tuple(TensorSpec(tensor.name, tensor.shape, "float32") for tensor in side)
        for side in (graph.inputs, graph.outputs)
    )
    return Model(engine, replace(description, inputs=inputs, outputs=outputs))


class EmulatedModel(Model):
    """The build's own sources under QEMU. Instructions are counted, and their time is modelled."""

    def __init__(self, build: Build) -> None:
        from pvc.device.emulator import Emulator
        from pvc.device.toolchain import toolchain_for

        toolchain, latency = toolchain_for(build.board.core), build.report.latency
        if toolchain is None or latency is None:
            raise Refusal(
                f"{build.folder}: --emulate runs C that was built for another processor; "
                "this build runs here as it is"
            )
        self.emulator = Emulator(build.model_code(), toolchain, metered=True)
        self._board, self._modelled = build.board, latency
        self._models_cycles = toolchain.emulation.models_cycles
        super().__init__(self.emulator, build.report)
        self.turn = threading.RLock()

    def _infer(self, inputs: Sequence[Array]) -> Prediction:
        with self.turn:
            prediction = super()._infer(inputs)
            assert self.emulator.reading
            counts, modelled = self.emulator.reading.total, self._modelled
        if self._models_cycles:
            cycles = counts.cycles(self._board.miss_cycles)
            milliseconds = self._board.milliseconds(cycles) + modelled.external_ms
        else:
            milliseconds = modelled.ms * counts.instructions / max(modelled.instructions, 1)
        return replace(prediction, milliseconds=milliseconds, instructions=counts.instructions)
