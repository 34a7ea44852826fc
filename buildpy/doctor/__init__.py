"""`buildpy doctor`: checks the compilers, GPUs, ninja and caches of this machine."""
