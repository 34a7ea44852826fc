"""Reads recipes: parses the YAML, checks every key, and evaluates expressions and globs."""
