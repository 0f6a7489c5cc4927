"""The portable C that every target shares: `templates/runtime/`, and each task's own."""

from pvc.common.resources import PACKAGE, TEMPLATES

IMAGE = ("pvc_image.h", "pvc_image.c", "pvc_resize.c", "pvc_binarize.c")
LOOP = ("pvc_task.h", "pvc_loop.h", "pvc_loop.c", "pvc_json.h", "pvc_json.c")
RIG = ("pvc_model.h", "pvc_model.c", "pvc_rig.h", "pvc_rig.c")


def runtime_files(*names: str, folder: str = "runtime") -> dict[str, str]:
    """Their text by name. They belong in one folder."""
    return {name: (TEMPLATES / folder / name).read_text(encoding="utf-8") for name in names}


def loop_files(*tasks: str) -> dict[str, str]:
    """The frame loop with all that it calls, for these tasks or else for every task."""
    patterns = [f"tasks/{task}/*.[ch]" for task in tasks or ["*"]]
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return runtime_files(*IMAGE, *LOOP) | {p.name: p.read_text(encoding="utf-8") for p in paths}
