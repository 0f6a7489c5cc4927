"""One folder for each kernel set: its kernels, packing, templates and prices."""
