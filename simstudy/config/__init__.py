"""Finding and reading YAML, formulas, and loading a user's code."""
