"""What it takes to add a kernel set or a core, and what a core's data changes."""

import shutil
from dataclasses import replace

import pytest

import pvc.isa
from pvc.backend.compile import plans
from pvc.backend.compiled import Machine, Objective
from pvc.backend.core import load_core
from pvc.backend.kernels.kernel_set import folder_of
from pvc.common import templating
from pvc.errors import Refusal
from pvc.ir import ops
from pvc.platforms.registry import load_board
from support.backend import assert_exact
from support.graphs import operator_graph
from support.networks import network

GRAPH = network("inverted_residual", 16, 2, 8)

FASTER_TABLES = """
from dataclasses import replace

from pvc.backend.kernels.elementwise import Lookup

from .elementwise import lookup


class OnlyTables:
    def kernels(self, operation, core):
        if isinstance(operation, Lookup):
            yield replace(lookup(operation), name="own", work={}, split_work={"lookup": WORK})


KERNELS = OnlyTables()
"""


@pytest.fixture
def copied_set(tmp_path, monkeypatch):
    """Copies a kernel set to a new folder of `pvc.isa`."""
    monkeypatch.setattr(pvc.isa, "__path__", [*pvc.isa.__path__, str(tmp_path / "isa")])
    loader = templating._environment().loader
    monkeypatch.setattr(loader, "searchpath", [*loader.searchpath, str(tmp_path)])
    return lambda old, new: shutil.copytree(folder_of(old), tmp_path / "isa" / new)


def core_file(folder, text):
    (folder / "new.toml").write_text(text)
    return folder / "new.toml"


def sets_in(graph, machine):
    return {step.kernel.kernel_set for step in next(plans(graph, machine, Objective())).steps}


@pytest.mark.parametrize(("original", "core"), [("xtensa", "esp32"), ("armv7em", "cortex-m7")])
def test_a_copy_of_a_kernel_set_under_a_new_name_is_exact(copied_set, tmp_path, original, core):
    name = copied_set(original, f"like_{original}").name
    path = core_file(tmp_path, f'extends = "{core}"\nkernel_sets = ["{name}", "portable"]')
    machine = Machine(load_core(path))
    model = assert_exact(GRAPH, path, machine=machine)
    assert "net_kernels.S" in model.files and sets_in(GRAPH, machine) == {name, "portable"}


@pytest.mark.parametrize(("work", "chosen"), [(1, True), (10**9, False)])
def test_a_set_of_one_kernel_is_chosen_by_its_price(copied_set, tmp_path, work, chosen):
    folder = copied_set("portable", f"tables_{work}")
    (folder / "__init__.py").write_text(FASTER_TABLES.replace("WORK", str(work)))
    path = core_file(tmp_path, f'extends = "host"\nkernel_sets = ["portable", "{folder.name}"]')
    model = assert_exact(operator_graph(ops.Tanh, 0), path, machine=Machine(load_core(path)))
    assert ("own" in {layer.kernel for layer in model.layers}) == chosen


def test_a_core_with_only_portable_c_is_one_file(tmp_path):
    path = core_file(
        tmp_path,
        """
        kernel_sets = ["portable"]
        priced_as = ["cortex-m7"]
        alignment = 4
        stack = 1024
        ram_weight = 0.5
        target_flags = ["--target=thumbv7m-none-eabi", "-mcpu=cortex-m3"]

        [emulator]
        command = [
            "qemu-system-arm", "-M", "mps2-an500", "-display", "none", "-serial", "none",
            "-monitor", "none", "-semihosting", "-kernel",
        ]
        package = "qemu-system-arm"
        runtime = ["cortex-m/start.c", "string.c", "divide.c"]
        linker_script = "cortex-m/mps2-an500.ld"
        """,
    )
    model = assert_exact(GRAPH, path, machine=Machine(load_core(path)))
    assert not any(name.endswith(".S") for name in model.files)


@pytest.mark.parametrize("core", ["esp32s3", "cortex-m7"])
def test_a_core_without_the_erratum_stores_to_external_ram_from_assembly(core):
    graph = network("unet", 32, 1, 8)
    machine = Machine(load_core(core), internal_ram=6000, regions=(2500, 2500))
    for inside in (machine, replace(machine, internal_ram=900)):
        model = assert_exact(graph, core, Objective(ram=4_000_000), inside)
        assert model.blocks[-1].external and "net_kernels.S" in model.files
        assert "Copy" not in {layer.operators for layer in model.layers}


@pytest.mark.parametrize(
    ("text", "core"),
    [
        ('extends = "pi5"', "cortex-a76"),
        ('extends = "xiao-s3"', "esp32s3"),
        ('extends = "esp32cam"\n[esp32]\nChip = "ESP32S3"', "esp32s3"),
        ('extends = "pi4"\ncore = "Cortex_A53"', "cortex-a53"),
        ('target = "pi"\nclock_mhz = 1000', "cortex-a53"),
        ('target = "host"\nclock_mhz = 1000', "host"),
    ],
)
def test_a_board_has_its_core(tmp_path, text, core):
    assert load_board(core_file(tmp_path, text)).machine().core.name == core


@pytest.mark.parametrize(("core", "cause"), [("esp23", "mean `esp32`"), ("host", "no ESP32's")])
def test_a_wrong_core_is_refused(tmp_path, core, cause):
    with pytest.raises(Refusal, match=cause):
        load_board(core_file(tmp_path, f'extends = "esp32cam"\ncore = "{core}"'))
