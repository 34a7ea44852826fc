"""Runs CMake, and reads what it says of a project. Nothing here knows of recipes."""
