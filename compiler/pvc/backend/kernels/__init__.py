"""The operations that layers compute, and the drivers that kernel sets share."""
