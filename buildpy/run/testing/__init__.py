"""Runs tests and benchmarks, and records their results."""
