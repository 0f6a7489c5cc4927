"""The C that is the same on every target: the model, the runtime, and the constants between."""

from collections.abc import Mapping
from typing import TypeVar

from pvc.common.templating import render
from pvc.platforms.base import CompiledApp
from pvc.runtime.app import App
from pvc.runtime.loop import label_table
from pvc.vision.sources import RIG, loop_files, runtime_files

Content = TypeVar("Content")
_RUNTIME_CODE_BYTES = 30_000  # LLVM makes at most 28 kB of it for either chip; tables add 2 kB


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
    }
    return {
        **compiled.model.files,
        **loop_files(task.kind, *task.uses),
        **runtime_files(*RIG),
        f"{app.name}_loop.c": render("runtime/loop.c.j2", values),
        f"{app.name}_vision.h": render("runtime/vision.h.j2", values),
        f"{app.name}_vision.c": render("runtime/vision.c.j2", values),
    }


def in_folder(folder: str, files: Mapping[str, Content]) -> dict[str, Content]:
    return {f"{folder}/{name}": content for name, content in files.items()}


def library_flash(app: App) -> int:
    """The most that `library_files` takes beside the model."""
    return _RUNTIME_CODE_BYTES + sum(len(label.encode()) + 5 for label in app.labels)
