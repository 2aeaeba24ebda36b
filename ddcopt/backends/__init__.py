"""Solvers made safe: deadlines, Ctrl-C and threads."""
