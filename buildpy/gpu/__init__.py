"""Archs, arch selectors and dtypes as typed values."""
