"""The project for this computer: a C library, with an example."""

from dataclasses import replace

from pvc.common.templating import render
from pvc.emit.library import library_files
from pvc.emit.project import Design, Emitted, Overhead, Project

SOURCE_FOLDER = "src"


def overhead(design: Design) -> Overhead:
    return Overhead()


def with_sources(project: Project) -> Emitted:
    """The start of a project: the model and the runtime as plain C, in one folder."""
    model, files = project.model, library_files(project)
    return Emitted(
        files={f"{SOURCE_FOLDER}/{name}": text for name, text in files.items()},
        header=f"{SOURCE_FOLDER}/{model.header}",
        sources=tuple(f"{SOURCE_FOLDER}/{name}" for name in model.sources),
        include_dirs=(SOURCE_FOLDER,),
        cflags=model.cflags,
    )


def template_values(project: Project) -> dict[str, object]:
    design = project.design
    return {
        "name": design.name,
        "NAME": design.name.upper(),
        "design": design,
        "model": project.model,
        "board": design.board,
        "image": design.preprocessing if len(design.graph.inputs) == 1 else None,
        "task": design.task.kind,
    }


def emit(project: Project) -> Emitted:
    start, values = with_sources(project), template_values(project)
    sources = [name for name in start.files if name.endswith((".c", ".S"))]
    generated = {
        "README.md": render("host/README.md.j2", values),
        "CMakeLists.txt": render("host/CMakeLists.txt.j2", values, sources=sources),
    }
    return replace(
        start,
        files={**start.files, **generated},
        user_files={"example.c": render("host/example.c.j2", values)},
    )
