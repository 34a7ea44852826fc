"""Finds what a change can reach."""
