"""From nodes to layers: reshapes vanish, tables merge, and max-pools join convolutions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pvc import ops
from pvc.backend.compiled import Isa
from pvc.backend.kernels import elementwise, movement, pooling, resize
from pvc.backend.kernels.convolution import convolution
from pvc.backend.kernels.dense import with_streaming
from pvc.backend.kernels.elementwise import BYTES
from pvc.backend.kernels.layer import Computation, Layer, Store
from pvc.backend.kernels.softmax import softmax
from pvc.backend.schedule.tables import table_of
from pvc.backend.schedule.weighted import as_conv, interleaving
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Array, Graph, Node, Shape, Tensor

_MOST_POOLED = 4
_COMPUTATIONS: dict[type, Callable[..., Computation]] = {
    ops.Binary: elementwise.binary,
    ops.Pool: pooling.pool,
    ops.Reduction: pooling.reduction,
    ops.ResizeNearest: resize.nearest,
    ops.ResizeBilinear: resize.bilinear,
    ops.Softmax: softmax,
    ops.Movement: movement.rearrangement,
}


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    inputs: tuple[Store, ...]
    outputs: tuple[Store, ...]
    unfused: int = 0  # the most bytes that are live when each operator runs alone
    spare_flash: int = 0  # that repeated layers may take


def lower(graph: Graph, isa: Isa) -> Network:
    return _Lowering(_one_image_at_a_time(graph), isa).network()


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


def _unfused_peak(graph: Graph) -> int:
    live = peak = sum(tensor.size for tensor in graph.inputs)
    for node in graph.nodes:
        live += node.output.size
        peak = max(peak, live)
        read = {t for t in node.inputs if t.data is None and t not in graph.outputs}
        live -= sum(tensor.size for tensor in read if graph.consumers[tensor][-1] is node)
    return peak


def _pools_whole_windows(node: Node) -> bool:
    op = node.op
    plain = isinstance(op, ops.MaxPool2D) and op.window == op.stride and not any(op.padding)
    return plain and isinstance(op, ops.MaxPool2D) and math.prod(op.window) <= _MOST_POOLED


class _Lowering:
    def __init__(self, graph: Graph, isa: Isa) -> None:
        self._graph, self._isa = graph, isa
        self._stores = {tensor: Store(tensor.name, tensor.size) for tensor in graph.inputs}
        self._layers: list[Layer] = []
        self._row_bytes: dict[Store, int] = {}

    def network(self) -> Network:
        fused: set[Node] = set()
        for node in self._graph.nodes:
            if node not in fused:
                fused.update(self._lower(node))
        for tensor in self._graph.outputs:
            if (store := self._store(tensor)).data is not None or not self._layers:
                copy = movement.duplicate(store)
                self._stores[tensor] = self._add(tensor.name, ["Copy"], tensor.shape, copy)
        ends = (self._graph.inputs, self._graph.outputs)
        inputs, outputs = (tuple(map(self._store, tensors)) for tensors in ends)
        return Network(tuple(self._layers), inputs, outputs, _unfused_peak(self._graph))

    def _store(self, tensor: Tensor) -> Store:
        if tensor.data is not None and tensor not in self._stores:
            self._stores[tensor] = Store(tensor.name, tensor.size, tensor.data.tobytes())
        return self._stores[tensor]

    def _add(
        self, name: str, kinds: Sequence[str], shape: Shape, computation: Computation, macs: int = 0
    ) -> Store:
        output = Store(name, math.prod(shape))
        self._layers.append(Layer(name, tuple(kinds), shape, macs, output, computation))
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
            self._look_up([node, *nodes], table, self._store(tabled[0]))
            return nodes
        sources = [self._store(tensor) for tensor in node.inputs]
        if isinstance(node.op, ops.Reshape):
            self._stores[node.output] = sources[0]
            return []
        compute = next(f for kind, f in _COMPUTATIONS.items() if isinstance(node.op, kind))
        computation, shape = compute(node, *sources), node.output.shape
        self._stores[node.output] = self._add(node.name, [node.op.kind], shape, computation)
        return []

    def _merge_tables(self, node: Node, table: Array) -> tuple[list[Node], Array]:
        merged = []
        for follower in self._followers(node):
            if not (tabled := table_of(follower)):
                break
            merged.append(follower)
            table = tabled[1][table.view(np.uint8)]
        return merged, table

    def _look_up(self, nodes: Sequence[Node], table: Array, source: Store) -> None:
        last = nodes[-1]
        if (table != BYTES).any():
            kinds = [node.op.kind for node in nodes if table_of(node)] or ["Clamp"]
            computation = elementwise.lookup(table, source, last.output.shape)
            source = self._add(last.name, kinds, last.output.shape, computation)
        self._stores[last.output] = source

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

        source = self._store(node.inputs[0])
        row_bytes = self._row_bytes.get(source, source.size)
        computation = with_streaming(
            convolution(conv, source, self._isa), conv, source, row_bytes, self._isa
        )
        if isinstance(op, ops.TransposeConv):
            phases = (1, *conv.size, conv.channels)
            output = self._add(node.name, kinds, phases, computation, op.macs(node))
            spread = movement.resample(output, conv.size[0], *interleaving(node, conv), shape[3])
            output = self._add(node.name, ["Interleave"], shape, spread)
        else:
            output = self._add(node.name, kinds, shape, computation, op.macs(node))
        self._look_up(nodes, table, output)
        return nodes
