"""The compiler: a trained vision model in, firmware out."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from pvc.runtime.model import Model


def load(build: str | Path, *, emulate: bool = False) -> Model:
    """Any target's build, ready to run on this computer or, with `emulate`, on its chip in QEMU."""
    from pathlib import Path

    from pvc.evaluate.engines import built_model
    from pvc.project.folder import open_build

    return built_model(open_build(Path(build)), emulate=emulate)
