"""The station: recognises what a fleet of robots sees, and learns what it does not know."""
