"""From a compiled model to the files of a project: one module for each target."""
