"""Finds or downloads externals: the packages that a project uses and does not hold."""
