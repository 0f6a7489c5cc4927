"""Runs a build on this computer: `pvc run` and `pvc eval`."""
