"""Keras files, read as data: neither Keras nor any code in the file runs."""
