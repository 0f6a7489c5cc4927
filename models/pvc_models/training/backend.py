"""Keras on TensorFlow, set up for training. Import both from here."""

import os

from pvc.resources import require_extra

require_extra("train", "Training", "keras", "tensorflow", "matplotlib", "sklearn")
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow leaves oneDNN off on many x86 processors, where it nearly halves the time of a step.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import keras  # noqa: E402
import tensorflow  # noqa: E402

__all__ = ["keras", "tensorflow"]
