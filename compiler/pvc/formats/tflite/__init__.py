"""TensorFlow Lite files, in and out."""

from pvc.formats.tflite.read import load_tflite, read_tflite
from pvc.formats.tflite.write import write_tflite

__all__ = ["load_tflite", "read_tflite", "write_tflite"]
