"""A Python package round a model, which needs NumPy and no pvc: it carries the modules it uses."""

import re
from pathlib import Path

import pvc

_ROOT = Path(pvc.__file__).parent
_CARRIED = ("errors.py", "data/*.py", "runtime/*.py", "vision/*.py")


def carried_modules(package: str) -> dict[str, str]:
    """pvc's own runtime as the subpackage `_pvc`, by path."""
    paths = [path for pattern in _CARRIED for path in sorted(_ROOT.glob(pattern))]
    files = {f"{package}/_pvc/__init__.py": '"""A copy of the parts of pvc that run a model."""\n'}
    for path in paths:
        text = re.sub(
            r"\bfrom pvc\.(?=errors|data|runtime|vision)",
            f"from {package}._pvc.",
            path.read_text(encoding="utf-8"),
        )
        files[f"{package}/_pvc/{path.relative_to(_ROOT).as_posix()}"] = text
    return files
