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
    template <int N> __global__ void k() {}
    void* allocate(long);
    #define GO(block) k<TILE><<<1, block>>>();
"""
PLAN = "struct P { int n; bool ok; %s }; inline P& get() { static P v; return v; } | "
HELPER = "inline int pick(int n, int other) { %s return v + other; } | "
DIFFERING = [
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
    assert [cases[it] for it in sorted(map(int, re.findall(r"(?m)^case(\d+).*::v$", differing)))] == DIFFERING
