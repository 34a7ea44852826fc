"""Makes a `command` for each file that CMake generates. The files keep their paths below the build folder."""
