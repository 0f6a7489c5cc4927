"""A native module and scripts for an OpenMV camera's stock firmware."""
