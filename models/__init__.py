"""The textbook models. As a regular package, it is not hidden by the script models.py of python-sat."""
