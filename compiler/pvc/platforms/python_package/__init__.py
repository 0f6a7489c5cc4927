"""The Python package that platforms with an operating system put round a model."""
