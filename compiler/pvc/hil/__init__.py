"""Hardware in the loop: proves that a board computes what the desk did."""
