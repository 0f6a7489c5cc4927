"""The trained models that come with pvc. Each folder is a project that `pvc build` takes."""

from pathlib import Path


def shipped_project(recipe: str) -> Path:
    return Path(__file__).resolve().parent / recipe


def default_project() -> Path:
    """What `pvc build` builds when it is given no model."""
    return shipped_project("pipe-features")
