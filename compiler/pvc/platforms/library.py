"""The C that is the same on every target: the model, the runtime, and the constants between."""

from collections.abc import Mapping
from itertools import accumulate
from typing import TypeVar

from pvc.common.templating import render
from pvc.platforms.base import CompiledApp
from pvc.runtime.app import App
from pvc.vision.sources import RIG, VISION, runtime_files

Content = TypeVar("Content")
_RUNTIME_CODE_BYTES = 28_000  # LLVM makes at most 22 kB of it for either chip; tables add 2 kB


def library_files(compiled: CompiledApp) -> dict[str, str]:
    """By file name. They belong in one folder, where `pvc hil --port emulator` looks for them."""
    app = compiled.app
    image, task = app.preprocessing, app.task
    lengths = (len(label.encode()) + 1 for label in app.labels)
    values = {
        **compiled.template_values,
        "task": task,
        "preprocessing": image and image.as_struct(app.inputs[0].encoding),
        "decoding": None if task.kind == "raw" else task.as_struct(app.outputs[0].encoding),
        "labels": app.labels,
        "label_starts": list(accumulate(lengths, initial=0)),
        "window": app.window,
        "self_test_crc": compiled.self_test_crc,
    }
    return {
        **compiled.model.files,
        **runtime_files(*VISION, *RIG),
        f"{app.name}_vision.h": render("runtime/vision.h.j2", values),
        f"{app.name}_vision.c": render("runtime/vision.c.j2", values),
    }


def in_folder(folder: str, files: Mapping[str, Content]) -> dict[str, Content]:
    return {f"{folder}/{name}": content for name, content in files.items()}


def library_flash(app: App) -> int:
    """The most that `library_files` takes beside the model."""
    return _RUNTIME_CODE_BYTES + sum(len(label.encode()) + 5 for label in app.labels)
