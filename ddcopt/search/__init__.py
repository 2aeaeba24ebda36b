"""The compiled schedule search."""
