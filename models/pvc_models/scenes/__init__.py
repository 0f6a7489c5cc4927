"""Simulated, labelled frames for the classification recipes."""
