"""Turns a float graph into an int8 one, layer by layer, running both on the samples as it goes."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pvc.common.progress import progress
from pvc.ir import Array, Graph, Node, Quantization, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import LiveValues, run_node
from pvc.ir.ops.fixedpoint import INT32_MAX
from pvc.ir.quantization import for_range, quantization_of, quantize, to_real
from pvc.passes.fold import as_affine
from pvc.quantize import weights as rounding
from pvc.quantize.comparison import BatchResult
from pvc.quantize.samples import Batch
from pvc.quantize.scales import Scales
from pvc.quantize.steps import OptionalStep, Steps

# How much finer than its input's an output's scale may be, for TFLite Micro's arithmetic.
_FINEST_RATIO: dict[type[ops.Operator], float] = {ops.HardSwish: 100.0}
_FINEST_USUAL_RATIO = 2.0**15
_SMALLEST_MULTIPLIER = 2.0**-22
# Of the shift in its input's mean, a layer's bias takes back this share. An input that is too large
# drives most sums further below zero, where the activation damps it. Taking all of the shift back
# would remove that damping, and the error would grow from layer to layer.
_DRIFT_SHARE = 0.5

# By the float weights and their scales. Several int8 versions of one graph share them.
RoundedFilters = dict[tuple[Tensor, bytes], Array]


class Int8Builder:
    def __init__(
        self,
        graph: Graph,
        scales: Scales,
        batches: Sequence[Batch] = (),
        steps: Steps = frozenset(),
        rounded: RoundedFilters | None = None,
    ) -> None:
        self._steps, self._rounded = steps, {} if rounded is None else rounded
        self._graph, self._scales, self._batches = graph, scales, batches
        self._builder = GraphBuilder()
        self._new: dict[Tensor, Tensor] = {}
        self._floats = [LiveValues(graph) for _ in batches]
        self._bytes: list[dict[Tensor, Array]] = [{} for _ in batches]
        self.changes: Counter[str] = Counter()  # to scales that the model came with
        for index, tensor in enumerate(graph.inputs):
            scale = scales[tensor]
            new = self._new[tensor] = self._builder.input(tensor.name, tensor.shape, np.int8, scale)
            for batch, floats, integers in zip(batches, self._floats, self._bytes, strict=True):
                floats[tensor], integers[new] = batch[index], quantize(batch[index], scale)

    def graph(self) -> Graph:
        for node in progress(self._graph.nodes, "Quantising layers"):
            self._new[node.output] = self._lower(node)
            for floats, integers in zip(self._floats, self._bytes, strict=True):
                floats[node.output] = run_node(node, floats)
                floats.release(node)
                for tensor in integers.keys() - {self._new[t] for t in floats}:
                    del integers[tensor]
        return self._builder.finish([self._new[tensor] for tensor in self._graph.outputs])

    def results(self) -> Iterator[BatchResult]:
        """What both graphs gave for each batch, once `graph` has run."""
        outputs = self._graph.outputs
        for batch, floats, integers in zip(self._batches, self._floats, self._bytes, strict=True):
            yield batch, [floats[t] for t in outputs], [integers[self._new[t]] for t in outputs]

    def _add(
        self, op: ops.Operator, *inputs: Tensor, name: str, scale: Quantization | None
    ) -> Tensor:
        tensor = self._builder.add(op, *inputs, name=name, quantization=scale)
        for integers in self._bytes:
            integers[tensor] = run_node(self._builder.producer[tensor], integers)
        return tensor

    def _lower(self, node: Node) -> Tensor:
        op, name = node.op, node.output.name
        if isinstance(op, ops.Weighted):
            return self._weighted(node, op)
        if self._is_clamped_already(node):
            return self._add(
                ops.Reshape(node.output.shape), self._new[node.inputs[0]], name=name, scale=None
            )
        if op.keeps_scale or op.fixed_output:
            return self._constrained(node)
        if relabelled := self._relabelled(node):
            return relabelled
        inputs = [self._operand(tensor) for tensor in node.inputs]
        if isinstance(op, ops.PickBest):
            inputs[1] = self._operand(node.inputs[1], node.output.quantization)
            return self._add(op, *inputs, name=name, scale=inputs[1].quantization)
        scale = self._scales[node.output]
        if isinstance(op, ops.Additive | ops.Unary):
            ratio = _FINEST_RATIO.get(type(op), _FINEST_USUAL_RATIO)
            finest = max(tensor.scale for tensor in inputs) / ratio
            scale = quantization_of(max(scale.scales[0], finest), scale.zero_points)
        return self._add(op, *inputs, name=name, scale=scale)

    def _is_clamped_already(self, node: Node) -> bool:
        """Whether a clamp's input saturates at its limits, to the nearest step, or within them."""
        if not isinstance(node.op, ops.Relu | ops.Relu6 | ops.Clip):
            return False
        source = self._new[node.inputs[0]]
        low, high = np.array(node.op.useful_range) / source.scale + source.zero_point
        return (
            low <= -127.5
            and high >= 126.5
            and node.output.quantization in (None, source.quantization)
        )

    def _operand(self, tensor: Tensor, scale: Quantization | None = None) -> Tensor:
        """A tensor in int8: in the given scale, or else in its own."""
        if tensor.data is not None:
            own = tensor.quantization
            if not (scale or (own and len(own.scales) == 1)):
                own = for_range(tensor.data.min(), tensor.data.max())
            scale = scale or own
            assert scale
            return self._builder.constant(quantize(tensor.data, scale), tensor.name, scale)
        new = self._new[tensor]
        if scale is None or new.quantization == scale:
            return new
        self.changes["rescaled"] += bool(tensor.quantization)
        return self._add(ops.Requantize(), new, name=f"{tensor.name}/rescaled", scale=scale)

    def _constrained(self, node: Node) -> Tensor:
        """An operator that is not free to choose its output's scale."""
        op, output = node.op, node.output
        present = {self._new[t].quantization if t.data is None else None for t in node.inputs}
        needs_room = isinstance(op, ops.Pad) and op.value
        is_join = op.keeps_scale and len(present) > 1
        shared = self._scales[output] if is_join or needs_room else None
        inputs = [self._operand(tensor, shared) for tensor in node.inputs]
        if output.quantization in (None, op.fixed_output or inputs[0].quantization):
            return self._add(op, *inputs, name=output.name, scale=None)
        if op.fixed_output and output in self._graph.outputs:  # rounding again would only lose
            self.changes["rescaled"] += 1
            return self._add(op, *inputs, name=output.name, scale=None)
        self.changes["rescaled"] += 1
        result = self._add(op, *inputs, name=f"{output.name}/unscaled", scale=None)
        return self._add(ops.Requantize(), result, name=output.name, scale=output.quantization)

    def _relabelled(self, node: Node) -> Tensor | None:
        """Multiplying by one positive number, or adding one, changes the scale and no byte."""
        affine, op = as_affine(node), node.op
        if (
            not affine
            or node.output.quantization
            or np.ptp(affine.factors)
            or np.ptp(affine.offsets)
        ):
            return None
        assert isinstance(op, ops.Arithmetic)
        source = self._new[affine.source]
        scale = source.scale * float(affine.factors[0])
        if scale <= 0 or op.activation is not ops.Activation.NONE:
            return None
        zero_point = round(source.zero_point - float(affine.offsets[0]) / scale)
        if not -128 <= zero_point <= 127:
            return None
        same_bytes = ops.Reshape(source.shape)
        return self._add(
            same_bytes, source, name=node.output.name, scale=quantization_of(scale, zero_point)
        )

    def _weighted(self, node: Node, op: ops.Weighted) -> Tensor:
        source, (_, weights, bias) = self._new[node.inputs[0]], node.inputs
        assert weights.data is not None
        assert bias.data is not None
        scale = self._scales[node.output]
        # Weights that are nearly zero must not leave the bias or the multiplier without bits.
        floors = np.maximum(np.abs(bias.data) / 2.0**29, scale.scales[0] * _SMALLEST_MULTIPLIER)
        steps, are_own = rounding.choose_scales(op, weights, floors / source.scale)
        own = weights.quantization
        self.changes["weights"] += bool(own and (not are_own or any(own.zero_points)))
        quantization = quantization_of(steps, 0, op.channel_axis)
        steps = np.array(quantization.scales)
        exact = op.filters(weights.data) / steps[:, None]
        if OptionalStep.COMPENSATE_ROUNDING in self._steps and not are_own:
            if (key := (weights, steps.tobytes())) not in self._rounded:
                batches = (to_real(integers[source], source) for integers in self._bytes)
                products = rounding.covariance(op, weights, batches, len(self._bytes))
                self._rounded[key] = rounding.round_filters(exact, products)
            filters = self._rounded[key]
        else:
            filters = rounding.round_filters(exact, None)
        rounded = self._builder.constant(
            op.from_filters(filters, weights.shape), weights.name, quantization
        )
        offsets = bias.data.astype(np.float64)
        if self._bytes and not (are_own and node.output.quantization):
            offsets = offsets + self._bias_correction(node, op, rounded)
        steps = steps * source.scale
        sums = np.clip(np.rint(offsets / steps), -INT32_MAX // 2, INT32_MAX // 2).astype(np.int32)
        bias = self._builder.constant(sums, bias.name, quantization_of(steps))
        return self._add(op, source, rounded, bias, name=node.output.name, scale=scale)

    def _bias_correction(self, node: Node, op: ops.Weighted, rounded: Tensor) -> Array:
        """By how much each channel's sums fall short of float's, on average."""
        source, weights, _ = node.inputs
        assert weights.data is not None
        assert rounded.data is not None
        new = self._new[source]
        count = sum(len(floats[source]) for floats in self._floats)
        totals = (b[new].sum(axis=0, keepdims=True, dtype=np.float32) for b in self._bytes)
        wanted = got = to_real(np.asarray(sum(totals) / count), new)
        if OptionalStep.CORRECT_DRIFT in self._steps:
            exact = sum(f[source].sum(axis=0, keepdims=True) for f in self._floats) / count
            wanted = got + _DRIFT_SHARE * (exact - got)
        corrects_weights = OptionalStep.CORRECT_BIASES in self._steps
        used = to_real(rounded.data, rounded) if corrects_weights else weights.data
        # The layer is linear, so its mean output is its output for the mean input.
        gaps = op.accumulate(wanted, weights.data) - op.accumulate(got, used)
        return np.asarray(gaps.reshape(-1, gaps.shape[-1]).mean(axis=0))
