"""Works on compiled objects, so that sources with different archs each launch their own kernels."""
