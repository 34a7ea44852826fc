"""`buildpy install`: what is installed, the copying, and the CMake and pkg-config files."""
