"""The portable C that every target shares, in parts. `templates/runtime/` holds it."""

from pvc.resources import TEMPLATES

IMAGE = ("pvc_image.h", "pvc_image.c", "pvc_resize.c", "pvc_binarize.c")
VISION = (*IMAGE, "pvc_decode.h", "pvc_decode.c", "pvc_smoother.c")


def runtime_files(*names: str) -> dict[str, str]:
    """Their text by name. They belong in one folder."""
    return {name: (TEMPLATES / "runtime" / name).read_text(encoding="utf-8") for name in names}
