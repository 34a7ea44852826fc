"""Computes the values of the built-in names and functions of expressions."""
