"""A variable that variants share is refused just when it would keep the first one's value for the others."""

import json
import re

import pytest
from compilers import use
from project import run

START = """
    #include <cstdio>
    #include <cstdlib>
    #include <iostream>
    #include <memory>
    #include <optional>
    template <int N> __global__ void k() {}
    void* allocate(long);
    struct Buffer { void* p; long n; explicit Buffer(long n) : p(allocate(n)), n(n) {} };
    #define GO(block) k<TILE><<<1, block>>>();
"""
PLAN = "struct P { int n; bool ok; %s }; inline P& get() { static P v; return v; } | "
HELPER = "inline int pick(int n, int other) { %s return v + other; } | "
SCRATCH = "inline void* at(long n) { %s } | GO(!!at(TILE))"
ONCE = "template <int N> void go() { static int grid; if (!grid) grid = N * %s; GO(grid) } | go<TILE>();"
DIFFERING = [
    SCRATCH % "static std::optional<Buffer> v; if (!v) v.emplace(n); return v->p;",
    SCRATCH % "static std::unique_ptr<Buffer> v; if (!v) v = std::make_unique<Buffer>(n); return v->p;",
    "inline int units(int n) { static const int v = n; return v; } " + ONCE % "units(N)",
    PLAN % "int most;" + "P& p = get(); if (p.most > 16 && !p.n) p.n = TILE; GO(p.n)",
    PLAN % "" + "P& p = get(); if (!p.n) p.n = TILE; GO(p.n)",
    PLAN % "" + "if (!get().ok) { get().n = TILE; get().ok = true; } GO(get().n)",
    PLAN % "void set(int t) { if (!ok) { n = t; ok = true; } }" + "get().set(TILE); GO(get().n)",
    HELPER % "static int v = n;" + "GO(pick(TILE, 0))",
    HELPER % "static int v; if (v <= 0) v = 2 * n;" + "int size = TILE * n; GO(pick(size, 0))",
    "inline void* at(long n) { static void* v; if (!v) v = allocate(n); return v; } "
    "inline void* outer(long n) { return at(n + 1); } | GO(!!outer(TILE))",
    'inline int v; | if (!v) { v = TILE; printf("set"); } GO(v)',
    "inline int v = 999; | if (v == 999) v = TILE; GO(v)",
]
ALIKE = [
    SCRATCH % "static std::unique_ptr<Buffer> v; if (!v || v->n < n) v = std::make_unique<Buffer>(n); return v->p;",
    SCRATCH % "static std::optional<Buffer> v; if (!v || v->n < n) v.emplace(n); return v->p;",
    SCRATCH % "static long v; if (v >= n) return 0; if (v == 0) v = n; while (v < n) v *= 2; return allocate(v);",
    "inline int units() { static const int v = rand(); return v; } " + ONCE % "units()",
    "inline int units(int d) { static int v[4]; if (!v[d]) v[d] = rand(); return v[d]; } " + ONCE % "units(0)",
    "struct A { char* base; long top; }; inline A v; inline void* take(long n) { "
    "if (!v.base) v.base = (char*)allocate(99); return v.base + (v.top += n); } | static void* own; if (!own) own = take(TILE); GO(!!own)",
    PLAN % "int take(int size) { return n += size; }" + "static int at; if (!at) at = get().take(TILE); GO(at)",
    PLAN % "" + "P& p = get(); if (!p.n) p.n = 7; GO(p.n + TILE)",
    PLAN % "" + "if (get().n < TILE) get().n = TILE; GO(TILE)",
    PLAN % "" + "if (get().n != TILE) get().n = TILE; GO(get().n)",
    HELPER % "static int v = n;" + "GO(pick(7, TILE))",
    HELPER % "static int v; if (v < n) v = n;" + "GO(pick(TILE, 0))",
    HELPER % 'static int v; if (!v) { v = 1; printf("%d", n); }' + "GO(pick(TILE, 0))",
    'inline bool v; | if (!v) { v = true; printf("tile %d", TILE); } GO(TILE)',
    'inline bool v; | if (!v) { v = true; std::cerr << "tile " << TILE << std::endl; } GO(TILE)',
    "inline int v; | if (TILE > v) v = TILE; GO(TILE)",
]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "hipcc"])
def test_what_gives_a_shared_variable_its_first_value_is_compared(project, compiler):
    (arguments, language), cases = use(project, compiler), DIFFERING + ALIKE
    code = "#include <hip/hip_runtime.h>\n" * (language == "hip") + START
    for number, case in enumerate(cases):
        code += "namespace case%d { %s void RUN(int n) { %s } }\n" % (number, *case.split(" | "))  # noqa: UP031
    project.write({"k.cu": code}).write(f"""
        project: {{name: p}}
        targets:
          "v${{{{ t }}}}":
            kind: static_library
            sources: {{files: k.cu, language: {language}}}
            matrix: {{t: [16, 32]}}
            defines: {{TILE: "${{{{ t }}}}", RUN: "run${{{{ t }}}}"}}
            std: c++17
            install: true
    """).configure(*arguments)
    project.ninja()
    first, second = (json.loads(each.read_text())["made_by"] for each in project.out.glob("obj/_own/*.r"))
    differing = run("c++filt", "_", *(name for name in first if first[name] != second.get(name, first[name])))
    found = {cases[int(it)] for it in re.findall(r"(?m)^case(\d+).*::v$", differing)}
    assert not found.symmetric_difference(DIFFERING)
