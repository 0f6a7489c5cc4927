"""The files that make a folder of C a library to Arduino, PlatformIO, CMake and the SDKs on it."""

import json
from collections.abc import Mapping, Sequence

from pvc.common.templating import Templates
from pvc.device.tools import source_names
from pvc.platforms.base import CompiledApp
from pvc.platforms.library import in_folder, library_files

_TEMPLATES = Templates(__file__)


def library_folder(compiled: CompiledApp, needless_flags: Sequence[str] = ()) -> Mapping[str, str]:
    """`needless_flags` are those of the project that would only slow the model."""
    name, code = compiled.app.name, in_folder("src", library_files(compiled))
    values = compiled.template_values | {
        "sources": source_names(code),
        "needless_flags": needless_flags,
    }
    manifest = {
        "name": name,
        "version": "1.0.0",
        "description": f"The model {name}, with its preprocessing and decoding",
        "build": {"flags": list(compiled.model.cflags), "unflags": ["-Os", *needless_flags]},
    }
    return {
        **code,
        "library.json": json.dumps(manifest, indent=2) + "\n",
        "library.properties": _TEMPLATES.render("library.properties.j2", values),
        "CMakeLists.txt": _TEMPLATES.render("CMakeLists.txt.j2", values),
    }
