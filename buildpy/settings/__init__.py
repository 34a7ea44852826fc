"""What the user chose for a build folder: flags, variables, presets, options and compilers."""
