"""Measures defects on a pipe's wall, in millimetres, from single frames."""
