"""The CP-SAT model; models/cpsat.md has its mathematics."""
