"""Training. A recipe in `classify` or `pose` prepares a `Job`, and `run.train` carries it out."""
