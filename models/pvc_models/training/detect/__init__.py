"""The `detector` recipe."""
