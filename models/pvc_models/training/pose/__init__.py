"""The `pipe-pose` recipe: a network that finds a camera's pose inside a pipe."""
