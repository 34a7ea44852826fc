"""Reads and rewrites compiled files: ELF, device code, and the isolation of kernels in mixed-arch links."""
