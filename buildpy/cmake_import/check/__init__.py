"""Compares what recipes would build with what CMake builds."""
