"""Settles what the planner asks of the machine: settings, compilers, externals and generated files."""
