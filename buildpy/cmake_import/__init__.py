"""`buildpy import`: reads a configured CMake project and writes recipes for it."""
