"""Finds `targets/`, `templates/` and the plug-ins, in a wheel or in a checkout."""

from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pvc.errors import Refusal

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent.parent
TARGETS = _ROOT / "targets"
TEMPLATES = _ROOT / "templates"


def plugin(name: str) -> Any:
    """Load what `pvc_models` or `pvc_host` registers under `name`."""
    return entry_points(group="pvc.plugins")[name].load()


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the line to run, unless the modules of an optional extra are installed."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise Refusal(
            f"{purpose} needs {', '.join(missing)}: "
            f'run `pip install ".[{extra}]"` in your clone of pvc'
        )
