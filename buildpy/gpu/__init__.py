"""Archs, selectors, dtypes and sizes as typed values."""
