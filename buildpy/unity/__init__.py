"""Checks that sources mean in a unity batch what they mean alone."""
