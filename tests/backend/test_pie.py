"""The ESP32-S3's vector kernels against the oracle, in pvc's own interpreter."""

import json
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from pvc.backend.codegen import emit_model
from pvc.backend.compile import compile_graph
from pvc.backend.compiled import Objective
from pvc.device.code import ModelCode
from pvc.errors import Refusal
from pvc.evaluate.execute import execute
from pvc.formats.tflite import write_tflite
from pvc.ir import ops
from pvc.ir.ops import Activation, Multiplier, Rescaling
from pvc.ir.quantization import for_range, quantization_of
from pvc.isa.pie.encoding import as_bytes
from pvc.isa.pie.requantize import piece_requantizer, word_requantizer
from pvc.isa.pie.staircase import LEVELS, Staircase
from support.backend import (
    MACHINES,
    ends_of_each_method,
    joined_graphs,
    samples_for,
    side_by_side,
    wrong_kernels,
)
from support.grower import Grower
from support.networks import LINEAR, conv, dense, network
from support.oracle import Oracle

CORE = "esp32s3"
MACHINE = MACHINES[CORE]

# The input; the outputs, or None for depthwise; the window; and the options of `convolution`.
CONVOLUTIONS = [
    ((7, 9, 1), 5, (3, 3), {"pool": (2, 2)}),
    ((6, 16, 3), 16, (3, 3), {"stride": (2, 2), "signed": True}),
    ((3, 5, 8), 20, (1, 1), {}),
    ((4, 4, 16), 24, (3, 3), {"pool": (2, 2), "signed": True}),
    ((3, 3, 24), 8, (3, 3), {}),
    ((5, 4, 32), 16, (1, 1), {"stride": (2, 2), "signed": True}),
    ((5, 6, 27), 3, (2, 3), {"dilation": (2, 2), "pool": (1, 3), "signed": True}),
    ((5, 4, 24), 30, (3, 1), {"groups": 3, "padding": (4, 0, 2, 1)}),
    ((2, 3, 300), 113, (1, 1), {}),
    ((1, 1, 1500), 48, (1, 1), {"per_channel": False, "signed": True}),
    ((1, 1, 1024), 7, (1, 1), {}),
    ((5, 11, 8), None, (3, 3), {}),
    ((6, 7, 32), None, (3, 3), {"stride": (2, 2), "signed": True}),
    ((8, 9, 24), None, (7, 7), {"signed": True}),
    ((5, 5, 19), None, (2, 3), {"dilation": (2, 3)}),
    ((4, 5, 3), None, (3, 3), {}),
]


def convolution(g, source, outputs, window, pool=None, signed=False, groups=1, **options):
    per_channel = options.pop("per_channel", True)
    steps = options.get("stride", (1, 1)), options.get("dilation", (1, 1))
    options.setdefault("padding", ops.same_padding(source[:2], window, *steps))
    op = (ops.Conv2D if outputs else ops.DepthwiseConv2D)(**options)
    shape = (outputs or 1, *window, source[2] // groups)
    y = g.weighted(op, g.input((1, *source)), shape, per_channel)
    y = g.add(op, *g.builder.producer[y].inputs, quantization=for_range(-3 * signed, 4))
    return g.add(ops.MaxPool2D(window=pool, stride=pool), y) if pool else y


def vector_kernels(kernels):
    """The least and the tallest band of each method. There must be some."""
    own = [kernel for kernel in kernels if kernel.kernel_set == "pie"]
    assert own, kernels[0].name
    for _, same in groupby(own, lambda kernel: kernel.name.rstrip("0123456789")):
        found = list(same)
        yield from dict.fromkeys([found[0], found[-1]])


def test_each_convolution_kernel():
    g = Grower(0)
    graph = g.finish(*(convolution(g, *case[:3], **case[3]) for case in CONVOLUTIONS))
    assert wrong_kernels(graph, CORE, vector_kernels) == []


def with_extreme_scales(g, depthwise, zero_point):
    """Multipliers from near 1 to below 2^-31, with biases that put their steps in reach."""
    source, channels = g.input((1, 5, 5, 48)), 48
    scales = 2.0 ** np.linspace(-37, -2, channels) / source.scale
    weights = g.rng.integers(-128, 128, (1 if depthwise else channels, 3, 3, channels))
    biases = (g.rng.integers(-60, 60, channels) + 0.5) / (scales * source.scale)
    op = (ops.DepthwiseConv2D if depthwise else ops.Conv2D)(padding=(1, 1, 1, 1))
    by_channel = quantization_of(scales, 0, op.channel_axis), quantization_of(scales * source.scale)
    values = weights.astype(np.int8), biases.clip(-(2**30), 2**30).astype(np.int32)
    constants = map(g.builder.constant, values, "wb", by_channel)
    return g.add(op, source, *constants, quantization=quantization_of(1, zero_point))


def test_extreme_scales_and_biases():
    g = Grower(2)
    graph = g.finish(*(with_extreme_scales(g, d, z) for d in (False, True) for z in (-128, 7)))
    assert wrong_kernels(graph, CORE, vector_kernels) == []


def other_layers(g, channels):
    shape = (1, 6, 5, channels)
    x, other = g.input(shape), g.input(shape)
    alike = g.builder.input(f"like {x.name}", shape, np.int8, x.quantization)
    g.values[alike] = g.values[other]
    same = ops.same_padding((6, 5), (3, 3), (2, 2))
    return [
        g.add(ops.Add(), x, other),
        g.add(ops.Sub(activation=Activation.RELU), x, g.input((1, 1, 1, channels))),
        # Equal scales put sums on halves, which round away from zero.
        g.add(ops.Add(), x, alike, quantization=quantization_of(2 * x.scale, 3)),
        g.add(ops.Mul(), x, other),
        g.add(ops.Mul(activation=Activation.RELU), x, g.input((1, 6, 5, 1))),
        g.add(ops.Maximum(), x, alike, quantization=x.quantization),
        g.add(ops.Tanh(), x),
        g.add(ops.MaxPool2D(window=(3, 3), stride=(2, 2), padding=same), x),
        g.add(ops.AveragePool2D(window=(2, 2), stride=(2, 2)), x),
        g.add(ops.AveragePool2D(window=(3, 3), stride=(2, 2), padding=same), x),
        g.add(ops.AveragePool2D(window=(6, 5), stride=(1, 1)), x),
        g.add(ops.Mean((1, 2)), x),
        g.add(ops.ReduceMax((1, 2)), x),
        g.add(ops.Concat(3), x, alike, quantization=x.quantization),
        g.add(ops.Slice((range(1), range(1, 6), range(4), range(1, channels))), x),
        g.add(ops.Pad(((0, 0), (1, 2), (2, 1), (0, 3))), x),
        g.add(ops.Transpose((0, 1, 2, 4, 3)), g.input((1, 6, 5, 2, channels))),
        g.add(ops.ResizeNearest((12, 10)), x),
    ]


def test_each_kernel_of_the_other_common_layers():
    g = Grower(1)
    graph = g.finish(*(layer for channels in (3, 24, 32) for layer in other_layers(g, channels)))
    assert wrong_kernels(graph, CORE, vector_kernels) == []


@pytest.mark.parametrize("zero_point", [-128, -40, 3])
@pytest.mark.parametrize("exponents", [(-9, -7), (-12, -2), (-28, -7)])
def test_any_usual_scales_find_exact_constants(zero_point, exponents):
    random = np.random.default_rng(0)
    multiplier = Multiplier.of(2.0 ** random.uniform(*exponents, 1000))
    bias = random.integers(-50_000, 50_000, 1000)
    stairs = Staircase.of(multiplier, zero_point, bias - 200_000, bias + 200_000)
    assert word_requantizer(stairs) and piece_requantizer(stairs, bias)


@pytest.mark.parametrize("zero_point", [-128, 7])
def test_a_staircase_steps_where_the_reference_does(zero_point):
    multiplier = Multiplier.of(2.0 ** np.linspace(-33, 3, 200))
    stairs = Staircase.of(multiplier, zero_point, np.array(-(1 << 26)), np.array(1 << 26))
    rescaling, reached = Rescaling(multiplier, zero_point, -128, 127), stairs.reached.T
    at, below = (rescaling.apply(stairs.steps.T * reached - back) for back in (0, 1))
    assert reached.sum() > 20_000
    assert ((at >= LEVELS[:, None]) & (below < LEVELS[:, None]))[reached].all()


TWO_CORES = {
    # The interpreter saves a caller's registers at each call, so a switch needs only a0 and a1.
    "switch.S": """
        .text
        .balign 4
        .global switch_stacks, start_on_stack
    switch_stacks:
        entry a1, 32
        s32i a0, a2, 0; s32i a1, a2, 4; l32i a0, a3, 0; l32i a1, a3, 4
        retw
        .balign 4
    start_on_stack:
        entry a1, 32
        s32i a0, a2, 0; s32i a1, a2, 4
        addi a1, a3, -64; addi a5, a1, -12; s32i a3, a5, 0
        callx8 a4
    """,
    "two.c": """
    #include "net.h"
    void switch_stacks(void **from, void **to);
    void start_on_stack(void **from, void *top, void (*start)(void));
    static void *saved[2][2];
    static void *const *shared;
    static int leader;
    static _Alignas(16) char stack[4096], scratch[NET_CORE_SCRATCH_BYTES + 16];

    static void meet(void *side) { switch_stacks(saved[side != 0], saved[side == 0]); }
    static void run(int core, void *side) {
        net_run_core(shared, core ? scratch : 0, core, meet, side);
    }
    static void lead(void) { run(leader, stack), meet(stack); }

    void *two_input(void *const blocks[], int index) { return net_input(blocks, index); }
    const void *two_output(void *const blocks[], int index) { return net_output(blocks, index); }
    void two_run(void *const blocks[]) {
        shared = blocks, leader = !leader;
        start_on_stack(saved[0], stack + sizeof stack, lead);
        run(!leader, 0);
    }
    """,
}


def assert_exact_on_two_cores(model, graph, oracle):
    code = replace(ModelCode.of(model, graph), name="two", files={**model.files, **TWO_CORES})
    samples = samples_for(graph)[:2]
    found = execute(code, CORE, samples).outputs
    for ours, theirs in zip(found, map(oracle, samples), strict=True):
        assert [one.tobytes() for one in ours] == [one.tobytes() for one in theirs]


def test_the_first_esp32s_kernels_on_two_cores():
    """Only the S3's interpreter can switch between two."""
    g = Grower(0)
    image, vector = g.input((1, 6, 10, 8)), g.input((1, 40))
    shapes = (5, 3), (None, 3), (3, 1)
    graph = g.finish(
        *(conv(g, image, *one, activation=LINEAR) for one in shapes), dense(g, vector, 5)
    )
    core = MACHINE.core.model_copy(update={"kernel_sets": ("xtensa", "portable")})
    plan, widened, indices = side_by_side(graph, replace(MACHINE, core=core), ends_of_each_method)
    oracle = Oracle(graph)
    model = emit_model(plan, "net", 0)
    assert_exact_on_two_cores(model, widened, lambda x: [oracle(x)[index] for index in indices])


def test_two_cores_give_the_same_bytes_whichever_runs_ahead():
    families = (("se", 16), ("unet", 7), ("plain", 24))
    graph = joined_graphs([network(family, (12, 10), 2, width) for family, width in families])
    model = compile_graph(graph, "net", MACHINE, Objective())
    assert_exact_on_two_cores(model, graph, Oracle(graph))


@pytest.mark.parametrize("kernels", ["vector", "scalar"])
def test_a_build_runs_in_the_emulator_with_either_kernels(pvc, tmp_path, kernels):
    model, out = tmp_path / "net.tflite", tmp_path / "out"
    model.write_bytes(write_tflite(network("separable", 32, 1, 8)))
    flags = ["--board", "xiao-s3", "--pixel-range", "0:1", "--kernels", kernels]
    assert pvc("build", model, *flags, "--out", out).code == 0
    [assembly] = out.glob("**/*.S")
    assert ("ee." in assembly.read_text()) == (kernels == "vector")
    modelled = json.loads((out / "report.json").read_text())["latency"]["instructions"]
    assert pvc("profile", out, "--json").json["instructions"] == pytest.approx(modelled, rel=0.1)


@pytest.mark.parametrize("line", ["ee.st.accx.ip a4, 8", "ee.vld.128.ip q0, a4, 8"])
def test_an_instruction_without_evidence_or_out_of_range_does_not_assemble(line):
    with pytest.raises(Refusal, match="is no instruction"):
        as_bytes(line)
