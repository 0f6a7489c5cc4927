"""The model as one folder of C, for a project that the user already has."""
