"""Runs builds made with `--runtime onnx`."""
