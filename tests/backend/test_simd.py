"""The SIMD kernels on each instruction set, and on several threads, against the oracle."""

import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from pvc.backend import codegen
from pvc.backend.compile import compile_graph
from pvc.backend.compiled import Machine, Objective
from pvc.backend.core import load_core
from pvc.device.zig import load_library
from pvc.ir import ops
from pvc.ir.quantization import for_range, quantization_of
from pvc.runtime.native import ThreadedEngine
from support.backend import MACHINES, STRICT, joined_graphs, wrong_kernels
from support.graphs import random_inputs
from support.grower import Grower
from support.networks import network
from support.oracle import run_oracle


def convolution(g, source, outputs, window, *, low=0, least=False, pool=None, **options):
    """Depthwise if `outputs` is None. With `least`, half of its weights are -128."""
    steps = options.get("stride", (1, 1)), options.get("dilation", (1, 1))
    op = (ops.Conv2D if outputs else ops.DepthwiseConv2D)(
        padding=ops.same_padding(source[:2], window, *steps), **options
    )
    y = g.weighted(op, g.input((1, *source)), (outputs or 1, *window, source[2]))
    inputs = g.builder.producer[y].inputs
    if least:
        inputs[1].data[g.rng.random(inputs[1].shape) < 0.5] = -128
    y = g.add(op, *inputs, quantization=for_range(low, 4 + 40 * least))
    return g.add(ops.MaxPool2D(window=pool, stride=pool), y) if pool else y


def layers():
    """One layer for each output, in shapes that leave part of a vector, a tile or a block."""
    g = Grower(0)
    x = g.input((1, 7, 5, 21))
    same = g.add(ops.Add(), x, x).quantization
    halves = quantization_of(2 * x.scale, 0)  # for which no linear form rounds rightly
    twin = g.builder.input("twin", x.shape, x.dtype, x.quantization)
    g.values[twin] = g.values[x][::-1]
    padded = {"window": (3, 3), "stride": (2, 2), "padding": (1, 1, 1, 1)}
    return g.finish(
        convolution(g, (9, 7, 3), 27, (3, 3), stride=(2, 2)),
        convolution(g, (10, 6, 1), 16, (3, 3), pool=(2, 2)),
        convolution(g, (5, 5, 2), 40, (3, 3), low=-3),
        convolution(g, (9, 7, 24), 20, (3, 3), low=-3),
        convolution(g, (8, 10, 32), 33, (3, 3), pool=(2, 2)),
        convolution(g, (5, 7, 40), 72, (1, 1), stride=(2, 2), low=-3),
        convolution(g, (6, 7, 5), 17, (2, 3), dilation=(2, 2), pool=(1, 2)),
        convolution(g, (3, 3, 16), 18, (1, 1), least=True, low=-44),
        convolution(g, (9, 7, 24), None, (3, 3)),
        convolution(g, (7, 9, 13), None, (3, 3), stride=(2, 2), low=-3),
        convolution(g, (6, 6, 16), None, (5, 5), dilation=(1, 2)),
        convolution(g, (4, 4, 8), None, (3, 3), least=True, low=-44),
        g.add(ops.Tanh(), x),
        g.add(ops.Add(activation=ops.Activation.RELU), x, g.input(x.shape), quantization=same),
        g.add(ops.Add(), x, twin, quantization=halves),
        g.add(ops.Sub(), x, twin, quantization=halves),
        g.add(ops.Mul(), g.input((1, 1, 1, 21)), x),
        g.add(ops.Mul(), x, g.constant(g.rng.normal(size=21))),
        g.add(ops.MaxPool2D(**padded), x),
        g.add(ops.AveragePool2D(**padded), x),
        g.add(ops.AveragePool2D(window=(7, 5)), x),
        g.add(ops.Concat(3), x, twin),
        g.add(ops.Pad(((0, 0), (1, 2), (2, 0), (0, 3))), x),
        g.add(ops.Slice((range(1), range(6, 0, -2), range(4, 0, -1), range(2, 19))), x),
        g.add(ops.ResizeNearest(size=(9, 11)), x),
        *(g.add(ops.Slice((*map(range, x.shape[:3]), range(1, end))), x) for end in (4, 8, 14)),
        g.add(ops.Mean(axes=(1, 2)), g.input((1, 6, 5, 70))),
    )


LAYERS = layers()


def some_bands(kernels):
    own = [kernel for kernel in kernels if kernel.kernel_set != "portable"]
    assert own
    return dict.fromkeys([own[0], own[len(own) // 2], own[-1]])


@pytest.mark.parametrize("core", ["cortex-a72", "cortex-a76", "host", "sanitized"])
def test_each_kernel_gives_the_oracles_bytes(core):
    assert wrong_kernels(LAYERS, core, some_bands) == []


# What Intel's manual says that `vpdpbusd` does, for the computers that lack it.
VNNI = """
#include <immintrin.h>
static inline __m256i dot(__m256i sums, __m256i inputs, __m256i weights) {
    for (int i = 0; i < 32; i++) {
        __v8su lanes = (__v8su)sums;
        lanes[i / 4] += (unsigned)(((__v32qu)inputs)[i] * ((__v32qs)weights)[i]);
        sums = (__m256i)lanes;
    }
    return sums;
}
#define DOT dot
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's flags")
@pytest.mark.parametrize("kind", ["plain C", "AVX2", "VNNI"])
def test_other_x86_processors(tmp_path, kind):
    (tmp_path / "vnni.h").write_text(VNNI)
    flags = {
        "plain C": ["-mno-avx2"],
        "AVX2": ["-mno-avxvnni", "-mno-avx512vnni"],
        "VNNI": ["-include", str(tmp_path / "vnni.h")],
    }
    assert wrong_kernels(LAYERS, "host", some_bands, flags[kind]) == []


START_32 = r"""
#define SYSCALL(name, number) \
    ".global " #name "\n" #name ": push {r7, lr}; mov r7, #" #number "; svc #0; pop {r7, pc}\n"
__asm__(".text\n.arm\n" SYSCALL(read, 3) SYSCALL(write, 4)
        ".global _start\n_start: bl main; mov r7, #1; svc #0\n");
"""


def test_32_bit_neon(tmp_path):
    (tmp_path / "start.c").write_text(START_32)
    (core := tmp_path / "arm.toml").write_text(
        f"""
        extends = "cortex-a72"
        target_flags = ["--target=armv8a-linux-gnueabihf", "-mcpu=cortex-a53", "-mfpu=neon"]
        [emulator]
        command = ["qemu-arm"]
        runtime = ["{tmp_path / "start.c"}", "string.c", "divide.c"]
        """
    )
    assert wrong_kernels(LAYERS, core, some_bands, machine=Machine(load_core(core))) == []


FOUR_THREADS = """
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

static void *blocks[NET_BLOCK_COUNT];
static uint32_t progress[2];

/* Yielding between the parts makes the threads take turns, even on one core. */
int sched_yield(void);
#define HOOK __attribute__((no_instrument_function)) void
extern void *const step_runner;
HOOK __cyg_profile_func_enter(void *function, void *caller) { (void)function, (void)caller; }
HOOK __cyg_profile_func_exit(void *function, void *caller) {
    (void)caller;
    if (function == step_runner) sched_yield();
}

static void *help(void *scratch) {
    net_run_together(blocks, net_weights, scratch, progress, sched_yield);
    return NULL;
}

int main(void) {
    const size_t inputs[] = {INPUTS}, outputs[] = {OUTPUTS};
    pthread_t threads[3];
    for (int i = 0; i < NET_BLOCK_COUNT; i++) blocks[i] = malloc(net_block_bytes[i]);
    for (int i = 0; net_input(blocks, i); i++)
        if (!fread(net_input(blocks, i), inputs[i], 1, stdin)) return 1;
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, help, malloc(NET_CORE_SCRATCH_BYTES));
    help(NULL);
    for (int i = 0; net_output(blocks, i); i++)
        fwrite(net_output(blocks, i), outputs[i], 1, stdout);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return 0;
}
"""


def test_four_threads_give_the_same_bytes_and_never_race(tmp_path, monkeypatch):
    monkeypatch.setattr(codegen, "_LEAST_SHARED_CYCLES", 0)
    graph = joined_graphs([LAYERS, network("cbam", 12, 1, 20)])
    model = compile_graph(graph, "net", MACHINES["cortex-a72"], Objective())
    for name, text in model.files.items():
        (tmp_path / name).write_text(text)
    with (tmp_path / "net.c").open("a") as source:
        source.write("void *const step_runner = run_step;\n")
    (tmp_path / "main.c").write_text(FOUR_THREADS)
    sizes = [
        f"-D{name}={','.join(str(tensor.size) for tensor in tensors)}"
        for name, tensors in (("INPUTS", graph.inputs), ("OUTPUTS", graph.outputs))
    ]
    flags = ["-O1", "-march=native", "-fsanitize=thread", "-finstrument-functions", *STRICT]
    flags += ["-finstrument-functions-exclude-file-list=intrin"]
    subprocess.run(["gcc", *flags, *sizes, "main.c", *model.sources], cwd=tmp_path, check=True)
    inputs = random_inputs(graph)
    done = subprocess.run(
        ["setarch", "--addr-no-randomize", "./a.out"],  # as ThreadSanitizer needs
        cwd=tmp_path,
        input=b"".join(map(np.ndarray.tobytes, inputs)),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout == b"".join(map(np.ndarray.tobytes, run_oracle(graph, inputs)))


def test_python_shares_a_run_among_threads_whoever_calls():
    graph = network("plain", 64, 3, 32)
    model = compile_graph(graph, "net", MACHINES["host"], Objective())
    app = SimpleNamespace(name="net", inputs=graph.inputs, outputs=graph.outputs)
    blocks = [block.size for block in model.blocks]
    engine = ThreadedEngine(load_library(model.files, model.cflags), app, blocks, threads=4)
    samples = [random_inputs(graph, seed) for seed in range(3)]
    wanted = [run_oracle(graph, sample)[0].tobytes() for sample in samples]
    assert engine.threads == 4 and len(set(wanted)) > 1
    assert [engine.run(sample)[0].tobytes() for sample in samples * 10] == wanted * 10
    with ThreadPoolExecutor(3) as pool:
        assert [y[0].tobytes() for y in pool.map(engine.run, samples * 10)] == wanted * 10
