"""Runs builds made with `--runtime onnx`, behind the interface that all built models share."""

from pvc_host.runtime.hosted import open_build, open_engine

__all__ = ["open_build", "open_engine"]
