"""Float graphs and samples, for the passes and the quantiser."""

from dataclasses import replace

import numpy as np

from pvc.ir import Graph, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import run_batch
from pvc.ir.quantization import to_real, to_tensor
from support.grower import FLOAT, random_bytes


def in_float(graph: Graph, keep_scales: bool = False) -> Graph:
    """What an int8 graph stands for. With its scales kept it is like a QDQ model."""

    def real(tensor: Tensor) -> Tensor:
        data = None if tensor.data is None else to_real(tensor.data, tensor)
        kept = tensor.quantization if keep_scales and tensor.dtype == np.int8 else None
        return replace(tensor, dtype=FLOAT, quantization=kept, data=data)

    new = {tensor: real(tensor) for tensor in graph.consumers}
    nodes = (
        replace(node, inputs=tuple(map(new.get, node.inputs)), output=new[node.output])
        for node in graph.nodes
    )
    return Graph(
        tuple(nodes), tuple(map(new.get, graph.inputs)), tuple(map(new.get, graph.outputs))
    )


def real_inputs(graph: Graph, count: int, seed: int = 0) -> list[np.ndarray]:
    """A batch that suits an int8 graph, as real values."""
    rng = np.random.default_rng(seed)
    return [to_real(random_bytes(rng, tensor, count), tensor) for tensor in graph.inputs]


def samples_of(*batch: np.ndarray):
    return lambda: zip(*batch, strict=True)


def run_real(graph: Graph, *batch: np.ndarray) -> list[np.ndarray]:
    outputs = run_batch(graph, list(map(to_tensor, batch, graph.inputs)))
    return list(map(to_real, outputs, graph.outputs))


def relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((got - wanted) ** 2) / (np.mean(wanted**2) or 1)))


def kinds(graph: Graph) -> str:
    return " ".join(node.op.kind for node in graph.nodes)


class Net(GraphBuilder):
    """A float graph on one input, `x`. Numbers and arrays may be given where tensors are."""

    def __init__(self, shape=(1, 8, 8, 4), seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.x = self.input("x", shape)

    def __call__(self, op, *inputs, **options) -> Tensor:
        tensors = (x if isinstance(x, Tensor) else self.constant(np.float32(x)) for x in inputs)
        return self.add(op, *tensors, **options)

    def layer(self, op: ops.Weighted, x: Tensor, shape, gains=1.0, name="") -> Tensor:
        """Its sums have about the spread of its input, times `gains`."""
        channels = shape[op.channel_axis]
        gains = np.broadcast_to(gains, channels)
        weights = self.rng.normal(size=shape) * np.sqrt(channels / np.prod(shape))
        bias = self.rng.normal(0, 0.2, channels) * gains
        return self(op, x, op.scale_outputs(weights, gains), bias, name=name)

    def conv(self, x: Tensor, channels=4, size=3, gains=1.0, name="", **options) -> Tensor:
        op = ops.Conv2D(**{"padding": (size // 2,) * 4, **options})
        return self.layer(op, x, (channels, size, size, x.shape[3]), gains, name)

    def dense(self, x: Tensor, channels=5, **options) -> Tensor:
        flat = self.reshape(x, (1, x.size))
        return self.layer(ops.FullyConnected(), flat, (channels, x.size), **options)

    def noise(self, count=32) -> np.ndarray:
        return self.rng.normal(size=(count, *self.x.shape)).astype(np.float32)
