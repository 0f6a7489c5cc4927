"""Every kernel of a convolution, whether or not a schedule would choose it, against the oracle."""

from dataclasses import replace

import numpy as np
import pytest

from pvc.backend.kernels.convolution import Convolution
from pvc.backend.kernels.kernel_set import menu
from pvc.backend.kernels.layer import Buffer
from pvc.backend.schedule.weighted import as_conv
from pvc.ir import Graph, ops
from pvc.ir.quantization import for_range, quantization_of
from support.backend import MACHINES, ends_of_each_method, joined_graphs, wrong_kernels
from support.grower import Grower

CORES = (
    "rv32imc",
    "cortex-m0plus",
    "esp32",
    "cortex-m7",
    "cortex-a72",
    "cortex-a76",
    "host",
    "sanitized",
)

# The input; the outputs, or None for depthwise; the window; and the options of `add_convolution`.
DENSE = [
    ((7, 9, 1), 5, (3, 3), {"pool": (2, 2)}),
    ((6, 5, 3), 8, (3, 3), {"stride": (2, 2), "signed": True}),
    ((4, 3, 8), 7, (1, 1), {}),
    ((3, 3, 3), 4, (1, 2), {"signed": True}),
    ((2, 2, 4), 3, (1, 1), {}),
    ((3, 4, 1), 2, (2, 2), {"pool": (2, 1)}),
    ((2, 3, 44), 3, (1, 1), {"signed": True}),
    ((1, 2, 300), 9, (1, 1), {}),
    ((5, 6, 27), 2, (2, 3), {"dilation": (2, 2), "pool": (1, 3), "signed": True}),
    ((5, 4, 12), 6, (3, 1), {"groups": 3, "padding": (4, 0, 2, 1)}),
    ((1, 1, 2600), 4, (1, 1), {"signed": True}),
    ((4, 19, 1), 3, (3, 5), {"pool": (2, 2), "signed": True}),
    ((3, 30, 6), 2, (2, 7), {"stride": (1, 2), "padding": (1, 0, 7, 1)}),
    ((2, 18, 7), 1, (1, 9), {}),
    ((3, 9, 3), 4, (3, 3), {}),
    ((2, 3, 12), 49, (1, 1), {"per_channel": False}),
    ((2, 2, 8), 48, (2, 1), {"per_channel": False, "signed": True}),
    ((1, 1, 1500), 48, (1, 1), {"per_channel": False, "signed": True}),
    ((1, 1, 393), 5, (1, 1), {}),
    ((1, 1, 264), 1, (1, 1), {"signed": True}),
    ((8, 6, 1), 3, (3, 3), {"pool": (2, 2), "padding": (0, 0, 0, 0)}),
    ((3, 12, 12), 96, (1, 1), {"stride": (2, 2)}),
    ((1, 1, 76), 7, (1, 1), {}),
    ((1, 1, 20), 50, (1, 1), {"per_channel": False}),
    ((2, 12, 8), 70, (1, 1), {"signed": True}),
    ((2, 2, 8), 6, (2, 2), {"padding": (0, 0, 0, 0), "groups": 2}),
]
WINOGRAD = [
    ((5, 7, 4), 3, (3, 3), {}),
    ((7, 6, 10), 4, (3, 3), {"pool": (2, 2), "signed": True}),
    ((6, 6, 44), 2, (3, 3), {"padding": (0, 0, 0, 0), "signed": True}),
    ((9, 11, 8), 3, (3, 3), {}),
    ((10, 8, 12), 2, (3, 3), {"pool": (2, 2), "padding": (2, 0, 0, 2), "signed": True}),
    ((4, 4, 200), 3, (3, 3), {"pool": (2, 2)}),
    ((4, 4, 320), 2, (3, 3), {"stride": (2, 2), "pool": (2, 2)}),
]
DEPTHWISE = [
    ((5, 11, 8), None, (3, 3), {}),
    ((6, 7, 9), None, (3, 3), {"stride": (2, 2), "signed": True}),
    ((8, 9, 12), None, (7, 7), {"signed": True}),
    ((6, 6, 10), None, (5, 5), {}),
    ((5, 9, 16), None, (2, 3), {"dilation": (2, 3)}),
    ((3, 2, 8), None, (1, 1), {"padding": (2, 1, 3, 0)}),
    ((3, 1, 260), None, (3, 3), {"signed": True}),
    ((4, 7, 8), None, (3, 2), {"dilation": (1, 2), "stride": (1, 2)}),
    ((3, 10, 1100), None, (1, 2), {}),
    ((4, 70, 13), None, (4, 1), {"stride": (1, 3)}),
    ((4, 5, 3), None, (3, 3), {}),
    ((2, 29, 37), None, (3, 3), {}),
    ((3, 41, 2), None, (3, 3), {"stride": (1, 2), "signed": True}),
    ((3, 38, 300), None, (3, 3), {"stride": (2, 2), "padding": (3, 1, 4, 5)}),
    ((5, 19, 5), None, (3, 3), {"dilation": (2, 1), "padding": (0, 0, 0, 0), "signed": True}),
]


def add_convolution(
    g, source, outputs, window, *, pool=None, signed=False, groups=1, per_channel=True, **options
):
    steps = options.get("stride", (1, 1)), options.get("dilation", (1, 1))
    options.setdefault("padding", ops.same_padding(source[:2], window, *steps))
    op = (ops.Conv2D if outputs else ops.DepthwiseConv2D)(**options)
    y = g.weighted(
        op, g.input((1, *source)), (outputs or 1, *window, source[2] // groups), per_channel
    )
    inputs = g.builder.producer[y].inputs
    y = g.add(op, *inputs, quantization=for_range(-3 * signed, 4))
    return g.add(ops.MaxPool2D(window=pool, stride=pool), y) if pool else y


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("cases", [DENSE, WINOGRAD, DEPTHWISE], ids=["dense", "3x3", "depthwise"])
def test_each_kernel_gives_the_oracles_bytes(cases, core):
    g = Grower(0)
    graph = g.finish(*(add_convolution(g, *case[:3], **case[3]) for case in cases))
    assert wrong_kernels(graph, core, ends_of_each_method) == []


def with_extreme_scales(depthwise: bool, zero_point: int) -> Graph:
    """Multipliers from far above 1 to below 2^-31, with biases that put their steps in reach."""
    g, channels = Grower(zero_point + 200), 48
    source = g.input((1, 9, 9, channels))
    scales = 2.0 ** np.linspace(-37, 3, channels) / source.scale
    weights = g.rng.integers(-128, 128, (1 if depthwise else channels, 3, 3, channels))
    biases = (g.rng.integers(-60, 60, channels) + 0.5) / (scales * source.scale)
    op = (ops.DepthwiseConv2D if depthwise else ops.Conv2D)(padding=(1, 1, 1, 1))
    constants = (
        g.builder.constant(
            weights.astype(np.int8), "w", quantization_of(scales, 0, op.channel_axis)
        ),
        g.builder.constant(
            biases.clip(-(2**30), 2**30).astype(np.int32),
            "b",
            quantization_of(scales * source.scale),
        ),
    )
    return g.finish(g.add(op, source, *constants, quantization=quantization_of(1, zero_point)))


@pytest.mark.parametrize(
    "core", ["rv32imc", "cortex-m0plus", "esp32", "cortex-m7", "cortex-a72", "host"]
)
def test_extreme_scales_and_biases(core):
    graphs = [with_extreme_scales(d, zero_point) for d in (False, True) for zero_point in (-128, 7)]
    assert wrong_kernels(joined_graphs(graphs), core, ends_of_each_method) == []


def test_sums_that_wrap_take_the_c_kernel():
    conv = as_conv(with_extreme_scales(False, 0).nodes[0])
    conv = replace(conv, bias=np.full(conv.channels, 2**31 - 1))
    kernels = menu(Convolution.of(conv, Buffer("input", 9 * 9 * 48)), MACHINES["esp32"].core)
    assert {kernel.name.split()[0] for kernel in kernels} == {"vector"}
