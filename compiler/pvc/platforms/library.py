"""The C that is the same on every target: the model, the runtime, and the constants between."""

import ctypes
import re
import zlib
from collections.abc import Mapping
from typing import TypeVar

from pvc.common.templating import render
from pvc.platforms.base import CompiledApp
from pvc.runtime.app import App
from pvc.runtime.loop import label_table
from pvc.vision.sources import RIG, loop_files, runtime_files

Content = TypeVar("Content")
_RUNTIME_CODE_BYTES = 43_000  # LLVM makes at most 40 kB of it, for a detector; tables add 2 kB
_EXPORTED_FUNCTION = re.compile(r"^(?!static)[a-z][\w *]*\b(pvc_\w+)\([^;{]*\{", re.MULTILINE)


def _linkable_twice(name: str, text: str) -> str:
    """Every model brings these sources. With weak functions, a linker keeps one copy of each."""
    if not name.endswith(".c"):
        return text
    pragmas = "".join(f"#pragma weak {function}\n" for function in _EXPORTED_FUNCTION.findall(text))
    return (
        "/* Another model in the same firmware may bring its own copy of this file. */\n"
        f"#ifndef _WIN32\n{pragmas}#endif\n\n{text}"
    )


def shared_files(*tasks: str) -> dict[str, str]:
    """Those that are the same for every model with these tasks."""
    files = loop_files(*tasks) | runtime_files(*RIG)
    return {name: _linkable_twice(name, text) for name, text in files.items()}


def _runtime_id() -> int:
    """It changes with any of the shared C, so that two models cannot mix two releases of it."""
    return zlib.crc32("".join((loop_files() | runtime_files(*RIG)).values()).encode())


def library_files(compiled: CompiledApp) -> dict[str, str]:
    """By file name. They belong in one folder, where `pvc hil --port emulator` looks for them."""
    app = compiled.app
    image, task = app.preprocessing, app.task
    texts, starts = label_table(app.labels)
    values = {
        **compiled.template_values,
        "preprocessing": image and image.as_struct(app.inputs[0].encoding),
        "decoding": task.decoding(app.outputs),
        "label_texts": texts,
        "label_starts": starts,
        "self_test_crc": compiled.self_test_crc,
        "runtime_id": _runtime_id(),
    }
    return {
        **compiled.model.files,
        **shared_files(task.kind, *task.uses),
        f"{app.name}_loop.c": render("runtime/loop.c.j2", values),
        f"{app.name}_vision.h": render("runtime/vision.h.j2", values),
        f"{app.name}_vision.c": render("runtime/vision.c.j2", values),
    }


def in_folder(folder: str, files: Mapping[str, Content]) -> dict[str, Content]:
    return {f"{folder}/{name}": content for name, content in files.items()}


def library_flash(app: App) -> int:
    """The most that `library_files` takes beside the model."""
    labels = sum(len(label.encode()) + 5 for label in app.labels)
    return _RUNTIME_CODE_BYTES + labels + ctypes.sizeof(app.task.decoding(app.outputs))
