"""The `regressor` recipe."""
