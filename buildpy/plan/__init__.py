"""Decides what is built, for which archs, and why the rest is not. Does no I/O of its own."""
