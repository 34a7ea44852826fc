"""All that buildpy knows of compilers and GPUs. A toolchain turns compiles and links into actions."""
