"""The web page in which people set poses and outline defects."""
