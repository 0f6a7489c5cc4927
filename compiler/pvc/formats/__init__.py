"""Model files, in and out."""

from pvc.formats.load import load_model
from pvc.formats.loaded import LoadedModel

__all__ = ["LoadedModel", "load_model"]
