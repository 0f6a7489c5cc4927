"""From nodes to layers: reshapes vanish, tables merge, and max-pools join convolutions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pvc.backend.core import Core
from pvc.backend.kernels import elementwise, movement, pooling, rare, resize
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import Convolution, StreamedDense
from pvc.backend.kernels.elementwise import BYTES
from pvc.backend.kernels.kernel_set import menu
from pvc.backend.kernels.layer import Buffer, Kernel, Layer, Operation
from pvc.backend.kernels.matmul import MatrixProduct
from pvc.backend.kernels.softmax import Softmax
from pvc.backend.schedule.tables import table_of
from pvc.backend.schedule.weighted import as_conv, interleaving
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Array, Graph, Node, Shape, Tensor

_MOST_POOLED = 4
_OPERATIONS: dict[type, Callable[..., Operation]] = {
    ops.MatMul: MatrixProduct.of,
    ops.PickBest: rare.PickBest.of,
    ops.VectorFunction: rare.VectorFunction.of,
    **dict.fromkeys((ops.SquaredDifference, ops.Divide, ops.Compare), rare.Pairwise.of),
    ops.Binary: elementwise.Binary.of,
    ops.Pool: pooling.pool,
    ops.Reduction: pooling.Reduction.of,
    ops.ResizeNearest: resize.nearest,
    ops.ResizeBilinear: resize.Bilinear.of,
    ops.Softmax: Softmax.of,
    ops.Movement: movement.Rearrangement.of,
}


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    unfused: int = 0  # the most bytes that are live when each operator runs alone
    spare_flash: int = 0  # that repeated layers may take


def lower(graph: Graph, core: Core) -> Network:
    return _Lowering(_one_image_at_a_time(graph), core).network()


def _one_image_at_a_time(graph: Graph) -> Graph:
    builder = GraphBuilder()
    for node in graph.nodes:
        on_images = isinstance(node.op, ops.Convolution | ops.TransposeConv | ops.Pool | ops.Resize)
        if not on_images or node.output.shape[0] == 1:
            builder.append(node)
            continue
        source, images = node.inputs[0], []
        for index in range(source.shape[0]):
            ranges = (range(index, index + 1), *map(range, source.shape[1:]))
            image = builder.add(ops.Slice(ranges), source, name=node.name)
            output = replace(node.output, shape=(1, *node.output.shape[1:]))
            images.append(
                builder.append(Node(node.op, (image, *node.inputs[1:]), output, node.name))
            )
        builder.append(Node(ops.Concat(0), tuple(images), node.output, node.name))
    return replace(builder.finish(graph.outputs), inputs=graph.inputs)


def _pools_whole_windows(node: Node) -> bool:
    op = node.op
    plain = isinstance(op, ops.MaxPool2D) and op.window == op.stride and not any(op.padding)
    return plain and isinstance(op, ops.MaxPool2D) and math.prod(op.window) <= _MOST_POOLED


class _Lowering:
    def __init__(self, graph: Graph, core: Core) -> None:
        self._graph, self._core = graph, core
        self._buffers = {tensor: Buffer(tensor.name, tensor.size) for tensor in graph.inputs}
        self._layers: list[Layer] = []
        self._row_bytes: dict[Buffer, int] = {}

    def network(self) -> Network:
        fused: set[Node] = set()
        for node in self._graph.nodes:
            if node not in fused:
                fused.update(self._lower(node))
        for tensor in self._graph.outputs:
            if (buffer := self._buffer(tensor)).data is not None or not self._layers:
                copy = movement.Copy.of(buffer)
                self._buffers[tensor] = self._add(tensor.name, ["Copy"], tensor.shape, copy)
        ends = (self._graph.inputs, self._graph.outputs)
        inputs, outputs = (tuple(map(self._buffer, tensors)) for tensors in ends)
        return Network(tuple(self._layers), inputs, outputs, self._graph.peak_live_values)

    def _buffer(self, tensor: Tensor) -> Buffer:
        if tensor.data is not None and tensor not in self._buffers:
            self._buffers[tensor] = Buffer(tensor.name, tensor.size, tensor.data.tobytes())
        return self._buffers[tensor]

    def _add(
        self,
        name: str,
        kinds: Sequence[str],
        shape: Shape,
        operation: Operation,
        macs: int = 0,
        kernels: tuple[Kernel, ...] = (),
    ) -> Buffer:
        output, kernels = Buffer(name, math.prod(shape)), kernels or menu(operation, self._core)
        self._layers.append(Layer(name, tuple(kinds), shape, macs, output, operation, kernels))
        self._row_bytes[output] = self._layers[-1].row_bytes
        return output

    def _followers(self, node: Node) -> Iterator[Node]:
        """The nodes after this one, for as long as each is the only reader of the one before."""
        while len(readers := self._graph.consumers[node.output]) == 1:
            if node.output in self._graph.outputs:
                return
            node = readers[0]
            yield node

    def _lower(self, node: Node) -> list[Node]:
        """Returns the nodes that it has covered."""
        if isinstance(node.op, ops.Weighted):
            return self._lower_weighted(node)
        if tabled := table_of(node):
            nodes, table = self._merge_tables(node, tabled[1])
            self._look_up([node, *nodes], table, self._buffer(tabled[0]))
            return nodes
        sources = [self._buffer(tensor) for tensor in node.inputs]
        if isinstance(node.op, ops.Reshape):
            self._buffers[node.output] = sources[0]
            return []
        describe = next(of for kind, of in _OPERATIONS.items() if isinstance(node.op, kind))
        operation, shape, macs = describe(node, *sources), node.output.shape, node.op.macs(node)
        self._buffers[node.output] = self._add(node.name, [node.op.kind], shape, operation, macs)
        return []

    def _merge_tables(self, node: Node, table: Array) -> tuple[list[Node], Array]:
        merged = []
        for follower in self._followers(node):
            if not (tabled := table_of(follower)):
                break
            merged.append(follower)
            table = tabled[1][table.view(np.uint8)]
        return merged, table

    def _look_up(self, nodes: Sequence[Node], table: Array, source: Buffer) -> None:
        last = nodes[-1]
        if (table != BYTES).any():
            kinds = [node.op.kind for node in nodes if table_of(node)] or ["Clamp"]
            operation = elementwise.Lookup.of(table, source, last.output.shape)
            source = self._add(last.name, kinds, last.output.shape, operation)
        self._buffers[last.output] = source

    def _lower_weighted(self, node: Node) -> list[Node]:
        """Kernels saturate to int8, so a narrower clamp joins the table that follows."""
        op, conv, kinds = node.op, as_conv(node), [node.op.kind]
        assert isinstance(op, ops.Weighted)
        merged, table = self._merge_tables(node, BYTES.clip(*op.activation.bounds(node.output)))
        nodes, shape = [node, *merged], node.output.shape

        # A table that never falls commutes with the maximum, which then comes before requantising.
        rises = (np.diff(table[BYTES.argsort()].astype(int)) >= 0).all()
        pool = next(self._followers(nodes[-1]), None)
        plain = isinstance(op, ops.Convolution) and not conv.depthwise
        if (
            plain
            and rises
            and pool
            and _pools_whole_windows(pool)
            and pool.inputs[0].shape == shape
        ):
            assert isinstance(pool.op, ops.MaxPool2D)
            shape, kinds = pool.output.shape, [*kinds, pool.op.kind]
            conv = replace(conv, size=(shape[1], shape[2]), pool=pool.op.window)
            merged, table = self._merge_tables(
                pool, table.clip(*pool.op.activation.bounds(pool.output))
            )
            nodes += [pool, *merged]

        operation, kernels = self._convolution(conv, self._buffer(node.inputs[0]))
        if isinstance(op, ops.TransposeConv):
            phases = (1, *conv.size, conv.channels)
            output = self._add(node.name, kinds, phases, operation, op.macs(node), kernels)
            spread = movement.Resample.of(output, conv.size[0], *interleaving(node, conv), shape[3])
            output = self._add(node.name, ["Interleave"], shape, spread)
        else:
            output = self._add(node.name, kinds, shape, operation, op.macs(node), kernels)
        self._look_up(nodes, table, output)
        return nodes

    def _convolution(self, conv: Conv, source: Buffer) -> tuple[Operation, tuple[Kernel, ...]]:
        """Where a dense layer can be streamed, its other kernels take all the pieces at once."""
        whole = Convolution.of(conv, source)
        kernels = menu(whole, self._core)
        streamed = StreamedDense.of(conv, source, self._row_bytes.get(source, source.size))
        if streamed and (streaming := menu(streamed, self._core)):
            return streamed, (*(replace(one, band=streamed.rows) for one in kernels), *streaming)
        return whole, kernels
