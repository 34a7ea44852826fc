"""A batch computes with floating-point numbers as its sources do alone."""

import pytest

TIMES = "typedef float real;\nreal times(real x, real y) { return x * y; }"
REST = "float times(float, float);\nfloat rest(float x, float y) { return times(x, x) - y; }"
THREE = "int three(void) { return 3; }"
WIDE = "#include <xmmintrin.h>\n__m128 square(__m128 x)"


@pytest.mark.parametrize(
    ("flag", "first", "second", "is_batched"),
    [
        ("-O2", TIMES, REST, True),
        ("-mfma", TIMES, REST, False),
        ("-O2", TIMES, REST.replace("float rest", '__attribute__((target("fma"))) float rest'), False),
        ("-mfma", WIDE + " { return x * x; }", WIDE + ";\n__m128 rest(__m128 x) { return square(x) - x; }", False),
        ("-O2", "const double k = 3;", "extern const double k;\ndouble f(void) { return __builtin_cbrt(k); }", False),
        ("-O2", "const double k = 3;", "double f(double x) { return x; }", True),
        ("-O2", "const int k = 3;", "extern const int k;\nint f(void) { return __builtin_constant_p(k); }", False),
        ("-O2", "int t[4];", "extern int t[];\nlong f(void) { return __builtin_object_size(t, 0); }", False),
        ("-O2", 'void f(void) { asm(".set N, 7"); }', 'void g(void) { asm(".ifndef N\\n.endif"); }', False),
        ("-O2", "static void sincos(void) {}", "double f(double x) { return __builtin_sin(x); }", False),
        ("-fopenmp", "#pragma omp declare reduction(most : int : omp_out += omp_in)\nint a;", "int b;", False),
        ("-ffast-math", THREE, "int three(void);\ndouble f(double x) { return x / three(); }", False),
        ("-ffast-math", THREE, "int three(void);\nint f(int x) { return x / three(); }", True),
        ("-O2", TIMES, f"#include <fenv.h>\n{REST}\nvoid up(void) {{ fesetround(FE_UPWARD); }}", False),
        ("-frounding-math", TIMES, REST, False),
        ("-O2", THREE, "int three(void);\nint f(void) { return 1e15 * __builtin_cbrt(three()); }", False),
    ],
)
def test_arithmetic_is_not_inlined_across_sources_where_that_may_round_otherwise(
    project, flag, first, second, is_batched
):
    project.write({"a.c": first, "b.c": second})
    project.write(f"targets: {{k: {{kind: shared_library, sources: '*.c', unity: 4, c_flags: {flag}}}}}").configure()
    project.built()
    assert ("batch of a.c, b.c" in project.buildpy("explain", "a.c")) is is_batched
