"""The second reading of the rules: checks that work from the definition alone, and share no table."""
