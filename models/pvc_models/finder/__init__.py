"""Trains the station's object finder: `python -m pvc_models.finder --help`."""
