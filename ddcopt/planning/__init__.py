"""Questions about the hardware: `describe`, `explain`, `size` and `frontier`."""
