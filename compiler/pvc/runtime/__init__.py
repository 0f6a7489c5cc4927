"""Runs a built model from Python. These modules are also copied into the generated packages."""
