"""Grows an int8 graph with random weights, and scales that spread each tensor over its bytes."""

import numpy as np

from pvc.ir import Graph, Node, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import run_node
from pvc.ir.quantization import for_range, quantization_of, quantize, to_real

FLOAT = np.dtype(np.float32)


def random_bytes(rng, tensor: Tensor, samples: int) -> np.ndarray:
    """Noise. An image's lies on an offset for each channel, which survives pooling."""
    values = rng.integers(-128, 128, (samples, *tensor.shape))
    if len(tensor.shape) == 4:
        values = values * 3 // 4 + rng.integers(-40, 40, (samples, 1, 1, 1, tensor.shape[3]))
    return (values.clip(-128, 127) + 128 * (tensor.dtype == np.uint8)).astype(tensor.dtype)


class Grower:
    def __init__(self, seed: int, samples: int = 4):
        self.rng = np.random.default_rng(seed)
        self.builder = GraphBuilder()
        self.values: dict[Tensor, np.ndarray] = {}
        self._samples = samples

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def input(self, shape, dtype=np.int8) -> Tensor:
        zero_point = self.pick(-128, 0, self.between(-60, 60)) + 128 * (dtype == np.uint8)
        quantization = quantization_of(self.rng.uniform(0.008, 0.05), zero_point)
        tensor = self.builder.input(f"input_{len(self.values)}", shape, dtype, quantization)
        self.values[tensor] = random_bytes(self.rng, tensor, self._samples)
        return tensor

    def constant(self, real, quantization=None) -> Tensor:
        quantization = quantization or for_range(np.min(real), np.max(real))
        return self.builder.constant(
            quantize(np.asarray(real), quantization), "constant", quantization
        )

    def real(self, tensor: Tensor) -> np.ndarray:
        if tensor.data is None:
            return to_real(self.values[tensor], tensor)
        return to_real(tensor.data, tensor)[None]

    def add(self, op: ops.Operator, *inputs: Tensor, quantization=None, dtype=None) -> Tensor:
        """The output's range is that of the samples, cut a little so that some values saturate."""
        if not (quantization or op.keeps_scale or op.fixed_output):
            output = Tensor("", op.output_shape(*inputs), FLOAT)
            real = op.run_float(Node(op, inputs, output, ""), *map(self.real, inputs))
            low, high = np.percentile(real, [0.2, 99.8]) * self.rng.uniform(0.9, 1.15, 2)
            least = max(tensor.scale for tensor in inputs[:1]) * 4
            below = self.pick(0, 0, 0, 0.2) * (high - low)  # a ReLU then clamps above -128
            quantization = for_range(low - below, max(high, min(low, 0) + least))
        tensor = self.builder.add(op, *inputs, quantization=quantization, dtype=dtype)
        self.values[tensor] = run_node(self.builder.producer[tensor], self.values)
        return tensor

    def weighted(self, op: ops.Weighted, x: Tensor, shape, per_channel=True) -> Tensor:
        """Each channel's sums are centred and scaled, as by batch normalisation."""
        weights = np.rint(self.rng.normal(0, 50, shape)).clip(-127, 127).astype(np.float32)
        sums = op.accumulate(self.real(x), weights).reshape(-1, shape[op.channel_axis])
        spread = sums.std(axis=0) + 0.3 * sums.std() + 50 * x.scale
        scales = self.rng.uniform(1, 2.5, len(spread)) / spread
        if not per_channel:
            scales = scales.mean(keepdims=True)
        offsets = self.rng.normal(0.5, 0.5, len(spread)) / scales - sums.mean(axis=0)
        quantization = quantization_of(scales, 0, op.channel_axis)
        bias_scales = quantization_of(np.array(quantization.scales) * x.scale)
        return self.add(
            op,
            x,
            self.builder.constant(weights.astype(np.int8), "weights", quantization),
            self.builder.constant(np.rint(offsets / x.scale).astype(np.int32), "bias", bias_scales),
        )

    def concat(self, *parts: Tensor, axis: int = 3) -> Tensor:
        wanted = parts[0].quantization
        alike = [
            part
            if part.quantization == wanted
            else self.add(ops.Requantize(), part, quantization=wanted)
            for part in parts
        ]
        return self.add(ops.Concat(axis), *alike)

    def finish(self, *outputs: Tensor) -> Graph:
        return self.builder.finish(outputs)
