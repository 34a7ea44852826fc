"""The HIP compilers."""
