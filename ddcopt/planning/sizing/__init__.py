"""`size`: the least hardware that meets a requirement. models/sizing.md has the mathematics."""
