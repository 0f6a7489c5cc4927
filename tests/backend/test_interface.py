"""The generated C as its users compile and call it."""

import re
import subprocess

import numpy as np
import pytest

from pvc.backend.compile import compile_graph
from pvc.backend.compiled import Objective
from support.backend import MACHINES, STRICT, joined_graphs
from support.graphs import random_graph, random_inputs
from support.networks import network
from support.oracle import run_oracle

GRAPH = joined_graphs(
    [network("cbam", 20, 2, 20), network("se", 16, 2, 5), network("unet", 12, 1, 9)]
    + [random_graph(seed, 8) for seed in range(3)]
)

GCC_ATOMICS = ("__aarch64_cas4_relax", "__aarch64_ldadd4_rel")  # in libgcc

TWO_CORES = """
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

static void *blocks[NET_BLOCK_COUNT];
static pthread_barrier_t both;
static void meet(void *barrier) { pthread_barrier_wait(barrier); }

static void *second(void *scratch) {
    net_run_core(blocks, scratch, 1, meet, &both);
    return NULL;
}

int main(void) {
    const size_t inputs[] = {INPUTS}, outputs[] = {OUTPUTS};
    pthread_t thread;
    for (int i = 0; i < NET_BLOCK_COUNT; i++) blocks[i] = malloc(net_block_bytes[i]);
    for (int i = 0; net_input(blocks, i); i++)
        if (!fread(net_input(blocks, i), inputs[i], 1, stdin)) return 1;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, second, malloc(NET_CORE_SCRATCH_BYTES));
    net_run_core(blocks, NULL, 0, meet, &both);
    pthread_join(thread, NULL);
    for (int i = 0; net_output(blocks, i); i++)
        fwrite(net_output(blocks, i), outputs[i], 1, stdout);
    return 0;
}
"""


def written(folder, core, objective="balanced", graph=GRAPH):
    model = compile_graph(graph, "net", MACHINES[core], Objective(objective))
    for name, text in model.files.items():
        (folder / name).write_text(text)
    return model


def run(*command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_two_threads_give_the_same_bytes_and_never_race(tmp_path):
    model = written(tmp_path, "host", "ram")
    (tmp_path / "main.c").write_text(TWO_CORES)
    sizes = [
        f"-D{name}={','.join(str(tensor.size) for tensor in tensors)}"
        for name, tensors in (("INPUTS", GRAPH.inputs), ("OUTPUTS", GRAPH.outputs))
    ]
    run(
        "gcc",
        "-O1",
        "-fsanitize=thread",
        *STRICT,
        *sizes,
        "main.c",
        *model.sources,
        folder=tmp_path,
    )
    inputs = random_inputs(GRAPH)
    # ThreadSanitizer's fixed addresses clash with a randomised layout on newer kernels.
    sent = b"".join(map(np.ndarray.tobytes, inputs))
    got = run("setarch", "--addr-no-randomize", "./a.out", folder=tmp_path, input=sent)
    assert got == b"".join(map(np.ndarray.tobytes, run_oracle(GRAPH, inputs)))


@pytest.mark.parametrize(
    ("core", "compiler"),
    [
        ("cortex-m7", "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb"),
        ("cortex-a72", "aarch64-linux-gnu-gcc"),
        ("host", "gcc"),
    ],
)
def test_gcc_takes_it_as_clean_c99_within_the_stated_flash(tmp_path, core, compiler):
    model = written(tmp_path, core)
    flags = [*model.cflags, *STRICT, "-std=c99", "-fno-pie", "-fno-asynchronous-unwind-tables"]
    run(*compiler.split(), *flags, "-c", *model.sources, folder=tmp_path)
    objects = [re.sub(r"\.\w$", ".o", name) for name in model.sources]
    table = run("llvm-size-22", "--totals", *objects, folder=tmp_path)
    code, data, zeroed = map(int, table.splitlines()[-1].split()[:3])
    assert data == zeroed == 0 and len(model.weights) < code <= model.flash
    undefined = run(
        "llvm-nm-22", "--undefined-only", "--format=just-symbols", "net.o", folder=tmp_path
    )
    outside = {name for name in undefined.decode().split() if not name.startswith("net_")}
    assert outside <= {"memcpy", "memmove", "memset", "getauxval", *GCC_ATOMICS}


PAUSING = """
#include <stdio.h>
#include "net.h"

static void count(void *pauses) { ++*(int *)pauses; }

int main(void) {
    static _Alignas(16) char arena[NET_BLOCK_0_BYTES];
    void *const blocks[] = {arena};
    int pauses = 0;
    if (!fread(net_input(blocks, 0), 1, 24 * 24 * 3, stdin)) return 1;
    net_run_pausing(blocks, count, &pauses);
    fwrite(net_output(blocks, 0), 1, 10, stdout);
    return pauses < 12; /* the first layer's rows */
}
"""


def test_a_run_can_pause_between_rows(tmp_path):
    graph = network("plain", 24, 2, 4)
    model, inputs = written(tmp_path, "host", "ram", graph), random_inputs(graph)
    (tmp_path / "main.c").write_text(PAUSING)
    run("gcc", *STRICT, "main.c", *model.sources, folder=tmp_path)
    got = run("./a.out", folder=tmp_path, input=inputs[0].tobytes())
    assert got == run_oracle(graph, inputs)[0].tobytes()


def test_the_header_serves_cpp(tmp_path):
    model = written(tmp_path, "host", graph=network("plain", 8, 1, 4))
    program = '#include "net.h"\nint main() { return net_block_bytes[0] != NET_BLOCK_0_BYTES; }\n'
    (tmp_path / "main.cpp").write_text(program)
    run("gcc", *STRICT, "main.cpp", *model.sources, folder=tmp_path)
    assert run("./a.out", folder=tmp_path) == b""
