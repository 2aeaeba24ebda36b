"""Complete models, which can prove an optimum."""
