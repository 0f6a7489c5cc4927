"""A run that takes its input by rows gives TFLite Micro's bytes, and so does the plain one."""

from dataclasses import replace

import pytest

from pvc.backend.compile import compile_graph
from pvc.backend.compiled import Objective
from support.backend import MACHINES, samples_for, wrong_outputs
from support.networks import network
from support.oracle import Oracle

# In place of net_run, with the input's block hidden from the model.
BY_ROWS = """
static void read(void *whole, uint8_t *to, int first, int count) {
    memcpy(to, (uint8_t *)whole + first * 45 * 3, (size_t)count * 45 * 3);
}
#undef net_run
void net_run(void *const blocks[]) {
    void *others[NET_BLOCK_COUNT] = {0};
    for (int i = 0; i < NET_INPUT_BLOCK; i++) others[i] = blocks[i];
    net_run_rows(others, read, blocks[NET_INPUT_BLOCK]);
}
"""


@pytest.mark.parametrize("core", ["esp32", "esp32s3"])
def test_both_runs_are_exact_where_no_region_holds_the_input(core):
    graph = network("plain", size=45, depth=2, width=4)
    machine = replace(MACHINES[core], internal_ram=24_000, regions=(6_000,) * 4)
    objective = Objective(ram=24_000, external_ram=100_000, may_stream=True)
    model = compile_graph(graph, "net", machine, objective)
    assert [i for i, block in enumerate(model.blocks) if block.external] == [model.input_block]

    source = f"#define net_run net_run_whole\n{model.files['net.c']}{BY_ROWS}"
    by_rows = replace(model, files={**model.files, "net.c": source})
    samples = samples_for(graph)[:1]
    wanted = list(map(Oracle(graph), samples))
    assert not wrong_outputs(model, graph, core, samples, wanted)
    assert not wrong_outputs(by_rows, graph, core, samples, wanted)
