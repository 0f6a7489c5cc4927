"""Drivers for instruction sets that multiply two 16-bit lanes in a word."""
