"""Lowers a graph to layers, and chooses their kernels and the order of their rows."""
