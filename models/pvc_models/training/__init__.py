"""The one training path: a recipe prepares a `Job`, and `training.run.train` carries it out."""
