"""The gate for CI: `pvc.check.gate.check`."""
