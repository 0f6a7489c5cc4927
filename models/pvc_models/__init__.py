"""Recipes: architectures, simulators, training and the shipped weights."""
