"""Decides which static variables of an isolated object go with its kernels."""
