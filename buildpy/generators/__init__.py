"""Runs the `command` targets of recipes, which generate files."""
