"""A second prover: a SAT encoding that shares no table, model or solver with the other methods."""
