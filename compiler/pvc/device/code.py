"""A model's generated sources, with what is needed to call them."""

from dataclasses import dataclass
from typing import Self

from pvc.backend.compiled import CompiledModel
from pvc.device.tools import Files
from pvc.ir.graph import Graph, Tensor


@dataclass(frozen=True)
class ModelCode:
    name: str
    files: Files  # all the C and assembly among them is compiled
    cflags: tuple[str, ...]
    blocks: tuple[int, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @classmethod
    def of(cls, model: CompiledModel, graph: Graph) -> Self:
        blocks = tuple(block.size for block in model.blocks)
        return cls(model.name, model.files, model.cflags, blocks, graph.inputs, graph.outputs)
