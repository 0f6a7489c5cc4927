"""A C library for this computer."""
