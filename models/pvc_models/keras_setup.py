"""Keras on TensorFlow, set up for training. Import both from here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow leaves oneDNN off on many x86 processors, where it nearly halves the time of a step.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def _native_log_muted() -> Iterator[None]:
    """TensorFlow's C++ prints banners as it loads, before it reads its own log level."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


with _native_log_muted():
    import keras
    import tensorflow

# It takes each new network of a sweep for a needless retracing of the last.
tensorflow.get_logger().setLevel("ERROR")

__all__ = ["keras", "tensorflow"]
