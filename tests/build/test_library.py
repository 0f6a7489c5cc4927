"""`--target library`: exact on each core, and built by real CMake with each core's real GCC."""

import shutil
import subprocess
from subprocess import PIPE

import pytest
from elftools.elf.elffile import ELFFile

from pvc.backend.core import load_core
from pvc.build.pipeline import build
from pvc.device.tools import SUPPORT, call, write_files
from pvc.errors import Refusal
from pvc.hil.emulated_port import behind_terminal
from pvc.platforms.library import shared_files
from pvc.tasks import KINDS
from support import builds, projects

ARM = "arm-none-eabi-gcc", "-mthumb"
COMPILERS = {
    "cortex-m0plus": (*ARM, "-mcpu=cortex-m0plus"),
    "cortex-m4": (*ARM, "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
    "cortex-m7": (*ARM, "-mcpu=cortex-m7", "-mfloat-abi=hard"),
    "cortex-m33": (*ARM, "-mcpu=cortex-m33", "-mfloat-abi=softfp"),
    "cortex-m55": (*ARM, "-mcpu=cortex-m55", "-mfloat-abi=hard"),
    "rv32imc": (
        *("riscv64-unknown-elf-gcc", "-march=rv32imc", "-mabi=ilp32", "-mno-relax"),
        "--specs=picolibc.specs",
    ),
}
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(robot C)
add_subdirectory(library)
add_executable(robot board.c library/examples/firmware.c {start})
target_link_libraries(robot net_vision)
target_link_options(robot PRIVATE -nostartfiles -L{support} -T{script})
"""
# Its camera gives one dark frame after another, and its serial port waits for each byte.
BOARD = """
#include "net_vision.h"
int read(int fd, void *data, size_t bytes), write(int fd, const void *data, size_t bytes);
void net_firmware(void);
int board_read(void) {
    static int has_turned;
    uint8_t byte;
    return has_turned++ && read(0, &byte, 1) == 1 ? byte : -1;
}
void board_write(const char *bytes, uint32_t count) { write(1, bytes, count); }
uint32_t board_microseconds(void) { return 0; }
int board_take_frame(pvc_frame *frame) {
    static const uint8_t pixels[40 * 30];
    *frame = (pvc_frame){.pixels = pixels, .width = 40, .height = 30, .stride = 40};
    return 1;
}
int main(void) { net_firmware(); }
"""


def stored_bytes(path):
    with path.open("rb") as file:
        return sum(s["sh_size"] for s in ELFFile(file).iter_sections() if s["sh_flags"] & 2)


@pytest.mark.parametrize("core", COMPILERS)
def test_cmake_and_gcc_make_a_firmware_that_passes_the_rig(core, tmp_path, pvc):
    compiler, *flags = COMPILERS[core]
    if not (shutil.which(compiler) and shutil.which("cmake")):
        pytest.skip(f"needs cmake and {compiler}")
    built, emulation = builds.classifier(tmp_path, "library", board=core), load_core(core).emulator
    layout = {"start": SUPPORT / emulation.runtime[0], "script": emulation.linker_script}
    write_files(tmp_path, {"CMakeLists.txt": PROJECT.format(support=SUPPORT, **layout)})
    write_files(tmp_path, {"board.c": BOARD})
    settings = {
        "SYSTEM_NAME": "Generic",
        "C_COMPILER": compiler,
        "C_COMPILER_FORCED": "yes",
        "C_FLAGS": " ".join([*flags, "-Wall", "-Wextra", "-Werror"]),
    }
    call("cmake", "-B", "made", *(f"-DCMAKE_{k}={v}" for k, v in settings.items()), cwd=tmp_path)
    call("cmake", "--build", "made", cwd=tmp_path)

    board = subprocess.Popen([*emulation.command, tmp_path / "made/robot"], stdin=PIPE, stdout=PIPE)
    assert b'"status":"dark"' in board.stdout.readline()  # so the self-test has passed
    with behind_terminal(board) as port:
        done = pvc("hil", built.folder, "--port", port, "--vectors", 3, "--timeout", 60)
    assert done.code == 0, done.err

    objects = {path.stem: stored_bytes(path) for path in tmp_path.glob("made/library/**/*.obj")}
    model = sum(objects.pop(source.removeprefix("src/")) for source in built.report.sources)
    assert (
        model <= built.report.flash.total and sum(objects.values()) <= built.report.flash.firmware
    )


@pytest.mark.parametrize("core", COMPILERS)
def test_it_is_exact_and_profiled_on_each_emulated_core(core, tmp_path, pvc):
    built = builds.classifier(tmp_path, "library", board=core)
    assert built.report.core == core
    checked = pvc("check", built.folder)
    assert checked.code == 0 and "not run" not in checked.out
    assert pvc("profile", built.folder).code == 0


def test_a_board_file_gives_a_chip_its_budgets(tmp_path, pvc):
    model = projects.save(builds.quarters(), tmp_path / "net.tflite")
    (tmp_path / "chip.toml").write_text('extends = "cortex-m0plus"\n[memory]\nflash = "16KiB"\n')
    flags = "--board", tmp_path / "chip.toml", "--out", tmp_path / "out"
    assert "over the budget" in pvc("build", model, *flags).err


BOTH = """
#include "first_vision.h"
#include "second_vision.h"
#define SELF_TEST(name, NAME) \\
    static uint8_t name[NAME##_BLOCK_0_BYTES] __attribute__((aligned(16))); \\
    void *const name##_blocks[] = {name}; \\
    name##_describe(&model, name##_blocks, name##_weights); \\
    pvc_test_pattern(&model, 0), name##_run(name##_blocks); \\
    if (pvc_self_test_verdict(&model)) return 1
int main(void) {
    pvc_model model;
    SELF_TEST(first, FIRST);
    SELF_TEST(second, SECOND);
    return 0;
}
"""


def test_two_models_link_into_one_firmware_as_they_are(tmp_path):
    graphs = {"first": builds.quarters(), "second": projects.int8_graph(projects.float_graph())}
    for name, graph in graphs.items():
        model = projects.save(graph, tmp_path / f"{name}.tflite")
        build(model, board="cortex-m4", out=tmp_path / name, pixel_range="0:1", task="classify")
    write_files(tmp_path, {"main.c": BOTH})
    emulation = load_core("cortex-m4").emulator
    compiler = [*COMPILERS["cortex-m4"], "-Ifirst/src", "-Isecond/src", "main.c"]
    sources = [*tmp_path.glob("*/src/*.[cS]"), SUPPORT / emulation.runtime[0]]
    linking = ["-nostartfiles", f"-L{SUPPORT}", f"-T{emulation.linker_script}", "-o", "both"]
    call(*compiler, *sources, *linking, cwd=tmp_path)
    subprocess.run([*emulation.command, tmp_path / "both"], timeout=60, check=True)

    header = tmp_path / "second/src/second_vision.h"
    header.write_text(header.read_text().replace("ID != 0x", "ID != 1 + 0x"))
    with pytest.raises(Refusal, match="one release of pvc"):
        call(*compiler, "-fsyntax-only", cwd=tmp_path)


def test_each_tasks_shared_functions_are_weak(tmp_path):
    shared = shared_files(*KINDS)
    write_files(tmp_path, shared)
    call("gcc", "-c", *(name for name in shared if name.endswith(".c")), cwd=tmp_path)
    symbols = call("nm", "--extern-only", "--defined-only", "-A", *tmp_path.glob("*.o"))
    assert [line for line in symbols.splitlines() if " W " not in line] == []
