"""The C that is the same on every target: the model, the runtime, and the constants between."""

from itertools import accumulate

from pvc.common.templating import render
from pvc.emit.project import Design, Project
from pvc.emit.runtime import RIG, VISION, runtime_files

_RUNTIME_CODE_BYTES = 28_000  # LLVM makes at most 22 kB of it for either chip; tables add 2 kB


def library_files(project: Project) -> dict[str, str]:
    """By file name. They belong in one folder, where `pvc hil --port emulator` looks for them."""
    design = project.design
    image, task = design.preprocessing, design.task
    lengths = (len(label.encode()) + 1 for label in design.labels)
    values = {
        "name": design.name,
        "NAME": design.name.upper(),
        "model": project.model,
        "graph": design.graph,
        "task": task,
        "preprocessing": image and image.as_struct(design.input_encoding),
        "decoding": None if task.kind == "raw" else task.as_struct(design.output_encoding),
        "labels": design.labels,
        "label_starts": list(accumulate(lengths, initial=0)),
        "window": design.settings.window,
        "build_id": project.build_id,
        "weights_crc": project.weights_crc,
        "self_test_crc": project.self_test.crc,
    }
    return {
        **project.model.files,
        **runtime_files(*VISION, *RIG),
        f"{design.name}_vision.h": render("runtime/vision.h.j2", values),
        f"{design.name}_vision.c": render("runtime/vision.c.j2", values),
    }


def library_flash(design: Design) -> int:
    """The most that `library_files` takes beside the model."""
    return _RUNTIME_CODE_BYTES + sum(len(label.encode()) + 5 for label in design.labels)
