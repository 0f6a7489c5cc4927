"""A Python package for a Raspberry Pi."""
