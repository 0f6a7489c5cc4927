"""TensorFlow SavedModels, read as data: no operator in the file is ever run."""
