"""What each kernel needs and what code it has, for `buildpy kernels` and `buildpy asm`."""
