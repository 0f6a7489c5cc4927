"""The ways to compute each kind of layer: what each takes, and the code that it writes."""
