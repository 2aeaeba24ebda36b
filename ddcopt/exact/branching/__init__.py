"""A compiled branch and bound for small instances in which few jobs run at once."""
