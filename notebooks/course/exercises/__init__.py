"""One module for each notebook. Each test compares an answer with ddcopt, and returns what it showed."""
