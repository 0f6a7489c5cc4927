"""Each kind of project, in a folder of its own. `base.py` has the interface that they share."""
