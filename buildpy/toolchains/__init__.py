"""The compilers. A toolchain is one installed compiler; it turns compiles and links into command lines."""
