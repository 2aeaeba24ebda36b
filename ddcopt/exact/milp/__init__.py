"""The time-indexed and the continuous-time MILP. `models/` has their mathematics."""
