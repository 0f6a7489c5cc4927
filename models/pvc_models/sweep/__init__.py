"""`pvc sweep`: trains and compiles a family of networks, and finds the best that fits."""
