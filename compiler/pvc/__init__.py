"""The compiler: a trained vision model in, firmware out."""
