"""The one Jinja environment behind every generated file."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from pvc.common.resources import PACKAGE, TEMPLATES


def c_string(text: str) -> str:
    """A C literal for any text. Octal escapes have a fixed length, and rule out trigraphs."""
    plain = set(range(0x20, 0x7F)) - set(b'"\\?*')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def c_comment(text: str) -> str:
    """Text that cannot end, nest or continue the C comment that it stands in."""
    return "".join(
        c if c.isascii() and (c.isalnum() or c in " _.,:;+-=()[]") else "_" for c in text
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATES, PACKAGE]),
        autoescape=jinja2.select_autoescape(["html.j2", "xml.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(c_string=c_string, c_comment=c_comment, python=ascii)
    return environment


def render(template: str, values: Mapping[str, Any] | None = None, /, **more: Any) -> str:
    """Fill the template at a path under `templates/`, or under the package."""
    return _environment().get_template(template).render(values or {}, **more)


class Templates:
    """The folder `templates` beside a module: `Templates(__file__)`."""

    def __init__(self, module_file: str) -> None:
        self.folder = Path(module_file).resolve().with_name("templates")

    def render(self, name: str, values: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        return render((self.folder / name).relative_to(PACKAGE).as_posix(), values, **more)

    def read(self, *paths: str) -> dict[str, str]:
        """Files that need no filling in, by their names without any folder."""
        return {Path(path).name: (self.folder / path).read_text(encoding="utf-8") for path in paths}
