"""Studies of many runs: each in a process of its own, here or on a cluster, and resumable."""
