"""The C and C++ compilers, and linking."""
