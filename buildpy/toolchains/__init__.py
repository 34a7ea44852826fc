"""Finds and probes compilers and GPUs, and spells each compiler's flags."""
