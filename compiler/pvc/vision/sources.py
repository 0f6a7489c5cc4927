"""The portable C that every target shares. `templates/runtime/` holds it."""

from pvc.common.resources import TEMPLATES

VISION = (
    *("pvc_image.h", "pvc_image.c", "pvc_resize.c", "pvc_binarize.c"),
    *("pvc_decode.h", "pvc_decode.c", "pvc_smoother.c"),
)
RIG = ("pvc_model.h", "pvc_model.c", "pvc_rig.h", "pvc_rig.c")


def runtime_files(*names: str, folder: str = "runtime") -> dict[str, str]:
    """Their text by name. They belong in one folder."""
    return {name: (TEMPLATES / folder / name).read_text(encoding="utf-8") for name in names}
