"""A Python package round a model, which needs NumPy and no pvc: it carries the modules it uses."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from pvc.common.resources import PACKAGE
from pvc.common.templating import Templates
from pvc.device.tools import Files, Words
from pvc.platforms.base import Emitted
from pvc.platforms.commands import command_files
from pvc.platforms.library import in_folder
from pvc.runtime.app import App
from pvc.vision.sources import loop_files

_TEMPLATES = Templates(__file__)
_CARRIED = (
    *("errors.py", "data/*.py", "runtime/*.py", "vision/*.py", "tasks/*/__init__.py"),
    *(f"tasks/{name}.py" for name in ("__init__", "class_names", "prediction", "scores", "task")),
)


def carried(path: Path, package: str) -> str:
    """A module of pvc, importing the package's own copies of the others."""
    return re.sub(
        r"\bfrom pvc\.(?=errors|data|runtime|tasks|vision)",
        f"from {package}._pvc.",
        path.read_text(encoding="utf-8"),
    )


def _carried_modules(package: str) -> dict[str, str]:
    """pvc's own runtime as the subpackage `_pvc`, by path."""
    paths = [path for pattern in _CARRIED for path in sorted(PACKAGE.glob(pattern))]
    files = {f"{package}/_pvc/__init__.py": '"""A copy of the parts of pvc that run a model."""\n'}
    for path in paths:
        files[f"{package}/_pvc/{path.relative_to(PACKAGE).as_posix()}"] = carried(path, package)
    return files


def package_name(app: App) -> str:
    return f"{app.name}_vision"


def code_for_onnx(app: App) -> dict[str, str]:
    """The C that a package needs where ONNX Runtime runs the model."""
    return loop_files(app.task.kind, *app.task.uses) | command_files()


def emit_package(
    app: App, code: Files, flags: Words, libraries: Mapping[str, bytes], **values: object
) -> Emitted:
    """`libraries` holds the compiled `code`, by file name. Other systems compile it at run time.

    `values` are for the templates: `target`, and `model`, which is None for ONNX Runtime.
    """
    package, image = package_name(app), app.preprocessing is not None
    values |= {
        "app": app,
        "name": app.name,
        "package": package,
        "image": image,
        "flags": flags,
        "uart": app.uart,
        "library_crcs": {name: zlib.crc32(library) for name, library in libraries.items()},
    }
    files: dict[str, str | bytes] = {
        **in_folder("src", code),
        **_carried_modules(package),
        **in_folder(package, libraries),
        f"{package}/__init__.py": _TEMPLATES.render("init.py.j2", values),
        f"{package}/py.typed": "",
        "README.md": _TEMPLATES.render("README.md.j2", values),
    }
    if image or values["model"]:
        files[f"{package}/__main__.py"] = _TEMPLATES.render("main.py.j2", values)
    return Emitted(files, {"robot.py": _TEMPLATES.render("robot.py.j2", values)} if image else {})
