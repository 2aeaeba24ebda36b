"""Every method behind one `solve`."""
