"""TFLite Micro itself, which says what the right bytes are."""

from collections.abc import Iterator, Sequence

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from pvc.formats.tflite import write_tflite
from pvc.formats.tflite.parse import parse
from pvc.ir import Graph
from pvc.ir.builder import GraphBuilder


class Oracle:
    """Call it with one array for each input, and get one for each output."""

    def __init__(self, model: Graph | bytes):
        data = model if isinstance(model, bytes) else write_tflite(model)
        self._file = parse(data)
        values = sum(np.prod(t.shape, dtype=int) for op in self._file.operators for t in op.outputs)
        values += sum(np.prod(t.shape, dtype=int) for t in self._file.inputs)
        arena = int(8 * values) + len(data) + (1 << 20)
        self._interpreter = runtime.Interpreter.from_bytes(data, arena_size=arena)

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        for index, value in enumerate(inputs):
            self._interpreter.set_input(np.asarray(value, order="C"), index)
        self._interpreter.invoke()
        return [self._interpreter.get_output(n).copy() for n in range(len(self._file.outputs))]


def run_oracle(model: Graph | bytes, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    return Oracle(model)(inputs)


def cut(graph: Graph, count: int) -> Graph:
    """The graph whose only output is that of node number `count`, from one."""
    builder = GraphBuilder(graph.inputs)
    outputs = [builder.append(node) for node in graph.nodes[:count]]
    return builder.finish(outputs[-1:])


def cuts(graph: Graph) -> Iterator[Graph]:
    """The graph cut short after each operator, as a softmax at the end hides rounding faults."""
    return (cut(graph, count + 1) for count in range(len(graph.nodes)))


def exposed(graph: Graph) -> Graph:
    """The graph with every computed tensor as an output."""
    return Graph(graph.nodes, graph.inputs, tuple(graph.producer))
