"""Reads and validates recipes, and evaluates their expressions."""
