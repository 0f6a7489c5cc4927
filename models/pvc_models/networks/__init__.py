"""The classifiers' architectures. Each takes pixels scaled to 0..1 and ends in a softmax."""
