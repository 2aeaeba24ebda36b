"""Proven lower bounds on the makespan."""
