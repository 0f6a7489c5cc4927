"""The files that make the firmware a project of Arduino's, or of ESP-IDF's."""

from collections.abc import Mapping
from typing import Any

from pvc.common.templating import Templates
from pvc.platforms.base import CompiledApp, Emitted, Overhead
from pvc.platforms.esp32.board import table_of
from pvc.platforms.esp32.firmware import Framework

CAMERA_DRIVER = "2.1.5"  # Arduino brings its own

_TEMPLATES = Templates(__file__)
_APP_START = 0x10000
_USUAL_FLASH_CHIP = 4 << 20
_HAS_ITS_FLAGS = "-DPVC_HAS_ITS_FLAGS"  # arduino/main.cpp says what these two are for
_KEEP_INTERRUPTS = "-Wl,--wrap=gpio_uninstall_isr_service"


def _whole_chip(framework: str, chip: int) -> dict[str, str]:
    template = f"{framework}/partitions.csv.j2"
    return {"partitions.csv": _TEMPLATES.render(template, start=_APP_START, size=chip - _APP_START)}


def _arduino(compiled: CompiledApp, around: Overhead, values: Mapping[str, Any]) -> Emitted:
    table, memory = table_of(compiled.board), compiled.board.memory
    files, notes = {}, []
    if memory.flash and memory.flash_chip and compiled.model.flash + around.flash > memory.flash:
        files = _whole_chip("arduino", memory.flash_chip)
        notes.append("partitions.csv gives the whole flash chip to the firmware.")
    flags = [*table.build_flags, _HAS_ITS_FLAGS, *([_KEEP_INTERRUPTS] if values["camera"] else [])]
    own = {"build_flags": flags, "partitions": next(iter(files), table.partitions)}
    files["platformio.ini"] = _TEMPLATES.render("arduino/platformio.ini.j2", values, **own)
    return Emitted(files, notes=tuple(notes))


def _esp_idf(compiled: CompiledApp, _: Overhead, values: Mapping[str, Any]) -> Emitted:
    chip = compiled.board.memory.flash_chip or _USUAL_FLASH_CHIP
    # ESP-IDF never applies defaults to a configuration that exists, so each board has its own.
    own = {"sdkconfig": f"sdkconfig.{compiled.board.name}", "camera_driver": CAMERA_DRIVER}
    templates = {
        "CMakeLists.txt": "CMakeLists.txt",
        "sdkconfig.defaults": "sdkconfig.defaults",
        "platformio.ini": "platformio.ini",
        "main/CMakeLists.txt": "component.cmake",
        "main/idf_component.yml": "idf_component.yml",
    }
    files = {
        path: _TEMPLATES.render(f"esp-idf/{name}.j2", values, flash_chip=chip, **own)
        for path, name in templates.items()
    }
    return Emitted(files | _whole_chip("esp-idf", chip), _TEMPLATES.read("esp-idf/sdkconfig.user"))


ARDUINO = Framework("arduino", "src", "lib/{}", _arduino)
# A component with the model's bare name could replace one of the SDK's, such as `log`.
ESP_IDF = Framework("esp-idf", "main", "components/pvc_{}", _esp_idf)
