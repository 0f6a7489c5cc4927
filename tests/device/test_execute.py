"""The emulators and the meter, on small hand-written models whose answers are known."""

import numpy as np
import pytest

from pvc.device.code import ModelCode
from pvc.device.toolchain import toolchain_for
from pvc.errors import CheckFailed, Refusal
from pvc.evaluate.execute import execute
from pvc.ir.graph import Tensor

EMULATED = ["esp32", "cortex-m7", "cortex-a72"]
END = (Tensor("x", (1, 16), np.dtype(np.int8)),)
SAMPLES = [[np.arange(first, first + 16, dtype=np.int8)] for first in (-128, -3, 100)]
INTERFACE = """
#include <stdint.h>
#include <string.h>
void *net_input(void *const blocks[], int index) { return blocks[0]; }
const void *net_output(void *const blocks[], int index) { return blocks[1]; }
"""


def model(run, helpers=""):
    source = f"""{INTERFACE}{helpers}
    void net_run(void *const blocks[]) {{ int8_t *in = blocks[0], *out = blocks[1]; {run} }}"""
    return ModelCode("net", {"net.c": source}, (), (32, 16), END, END)


@pytest.mark.parametrize("core", ["host", "sanitized", *EMULATED, "cortex-a76"])
def test_wide_products_and_quotients_are_exact(core):
    code = model("""for (int i = 0; i < 16; i++) {
        volatile int32_t factor = 2000000011;
        int64_t product = (int64_t)(in[i] * 9999991) * factor;
        out[i] = (int8_t)((product >> 37) + product / (factor - 77) + product % (factor - 5));
    }""")
    for [inputs], [outputs] in zip(SAMPLES, execute(code, core, SAMPLES).outputs, strict=True):
        products = inputs.astype(np.int64) * 9999991 * 2000000011
        quotients = np.sign(products) * (abs(products) // 1999999934)
        expected = (products >> 37) + quotients + np.fmod(products, 2000000006)
        assert outputs.ravel().tolist() == expected.astype(np.int8).tolist()


@pytest.mark.parametrize("core", ["host", "sanitized", *EMULATED])
@pytest.mark.parametrize("offset", [-1, 16])
def test_a_write_outside_a_block_fails(core, offset):
    with pytest.raises(CheckFailed, match=r"a write|heap-buffer-overflow"):
        execute(model(f"out[{offset}] ^= 1;"), core, SAMPLES)


@pytest.mark.parametrize("core", ["host", "cortex-m7"])
def test_blocks_hold_new_garbage_before_each_run(core):
    outputs = execute(model("memcpy(out, in + 16, 16);"), core, SAMPLES).outputs
    assert len({output.tobytes() for [output] in outputs}) == len(SAMPLES)


@pytest.mark.parametrize("core", EMULATED)
def test_functions_are_counted_with_their_callees(core):
    helpers = """
    #define STEP __attribute__((noinline))
    STEP void leaf(volatile int8_t *out) { for (int i = 0; i < 1000; i++) *out = 1; }
    STEP static void once(int8_t *out) { leaf(out); }
    STEP static void thrice(int8_t *out) {
        int8_t room[2000];
        for (volatile int i = 0; i < 3; i++) leaf(room + i);
    }"""
    code = model("once(out); thrice(out); once(out);", helpers)
    result = execute(code, core, SAMPLES, symbols=["once", "thrice", "leaf"])
    total, (once, thrice, leaf) = result.reading.total, result.reading.by_symbol.values()
    assert (total.calls, once.calls, thrice.calls, leaf.calls) == (1, 2, 1, 5)
    assert leaf.instructions >= 5000
    assert 0 < once.instructions - leaf.instructions * 2 // 5 < 20
    assert 0 < thrice.instructions - leaf.instructions * 3 // 5 < 60
    assert 0 < total.instructions - once.instructions - thrice.instructions < 20
    assert 2000 <= result.stack < 2400
    assert (total.cycles() > total.instructions) == (core == "esp32")


def test_constants_that_outgrow_the_cache_miss_on_every_pass():
    def misses(table_bytes):
        table = f"static const volatile int8_t table[{table_bytes}] __attribute__((section("
        table += '".rodata"))) = {1};'
        run = f"for (int i = 0; i < 4 * {table_bytes}; i += 32) *out += table[i % {table_bytes}];"
        return execute(model(run, table), "esp32", SAMPLES[:1], metered=True).reading.total.misses

    assert misses(16384) == pytest.approx(16384 / 32, abs=10)
    assert misses(65536) == pytest.approx(4 * 65536 / 32, abs=10)


def test_only_the_pi_5_has_dot_products():
    code = model("*out = !!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP);", "#include <sys/auxv.h>")
    found = [execute(code, f"cortex-a{n}", SAMPLES[:1]).outputs[0][0][0, 0] for n in (53, 72, 76)]
    assert found == [0, 0, 1]


@pytest.mark.parametrize(
    ("core", "run", "cause"),
    [
        ("cortex-m7", "for (;;) *(volatile int8_t *)out = 0;", "timed out"),
        ("cortex-m7", "__builtin_trap();", "hard fault"),
        ("esp32", "*(volatile int *)(out + 1) = 0; *(volatile int *)4 = 0;", "unaligned|address"),
    ],
)
def test_a_lost_program_is_explained(core, run, cause):
    with pytest.raises(CheckFailed, match=cause):
        execute(model(run), core, SAMPLES, timeout=1 if cause == "timed out" else 60)


def test_missing_tools_are_named_with_their_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refusal, match=r"qemu-xtensa.*apt install clang-\d+ llvm-\d+ binutils-"):
        toolchain_for("esp32").require_tools()
    assert execute(model("*out = *in;"), "host", SAMPLES).outputs[2][0][0, 0] == 100


def test_metering_goes_on_after_the_cache_has_dropped_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PVC_CACHE", str(tmp_path))
    for _ in range(2):
        assert execute(model("*out = 1;"), "cortex-m7", SAMPLES[:1], metered=True).reading
        for plugin in tmp_path.glob("compiled/*.so"):
            plugin.unlink()
