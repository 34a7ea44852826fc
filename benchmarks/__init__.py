"""buildpy beside CMake and Meson, on generated projects. Run `python -m benchmarks` in the checkout."""
