"""Writes build.ninja, and finds the ninja program."""
