"""Image classification: the recipes `classifier`, `pipe-features` and `line-follow`."""
