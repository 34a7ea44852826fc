"""Which statics are copied with a kernel, which stay shared, and which are refused."""

import json
import re

import pytest
from compilers import use
from machine import need
from project import run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("template <class T> struct Op { static inline bool once; static void go() { SET_UP } };", "Op<int>::once"),
        (
            "template <class T> struct Op { __forceinline__ static void go() { static bool once; SET_UP } };",
            "go()::once",
        ),
        (
            "template <class T> bool& done() { static bool flag; return flag; }\n"
            "template <class T> struct Op { static void go() { bool& once = done<T>(); SET_UP } };",
            "done<int>()::flag",
        ),
        (
            "template <class T> struct Op { static int go() { static int n; bool once = 0; SET_UP return n++; } };",
            "::n",
        ),
        (
            "template <class T> struct Op { int n; Op() { bool once = 0; SET_UP } "
            "static Op& go() { static Op one; return one; } };",
            "go()::one",
        ),
        (
            "template <class T> struct Op { int n; bool ready; "
            "static Op& go() { static Op c; bool& once = c.ready; SET_UP return c; } };",
            "go()::c",
        ),
        (
            "template <class T> int prepare() { bool once = 0; SET_UP return 1; }\n"
            "inline const int ready = prepare<int>();\nint ask();\ninline const int other = ask();\n"
            "template <class T> struct Op { static int go() { return ready + other; } };",
            "'ready",
        ),
        (
            "inline int* whole; template <class T> struct Op { "
            "static void go() { static bool once; if (!once) whole = new int; SET_UP } };",
            "go()::once",
        ),
    ],
)
def test_a_flag_that_cannot_be_told_from_the_programs_own_state_is_refused(project, code, name):
    need("nvcc")
    start = "void set_up(const void*);\ntemplate <class T> __global__ void kernel(T*) {}\n"
    code = start + code.replace("SET_UP", "if (!once) set_up((const void*)kernel<T>), once = true;")
    project.write({f"{each}.cu": f"{code}\nvoid {each}() {{ Op<int>::go(); }}" for each in "ab"})
    project.write("targets: {k: {kind: shared_library, sources: [a.cu, {files: b.cu, archs: [90]}]}}").configure(
        "--archs", "80,90"
    )
    said = project.ninja(status=None)
    assert f"{name}' is used where a kernel is set up or chosen" in said and "'other'" not in said


START = """
    #include <atomic>
    #include <cstdlib>
    #include <mutex>
    #include <set>
    #include <vector>
    #define LAUNCH kernel<int><<<1, 1>>>(p);
    #define BY_ADDRESS cudaLaunchKernel((const void*)kernel<int>, 1, 1, (void**)&p, 0, 0);
    #define SET_UP cudaFuncSetAttribute((const void*)kernel<int>, cudaFuncAttributeMaxDynamicSharedMemorySize, n);
    #define CHECK(call) { auto e = call if (e) std::abort(); }
    using Fn = void (*)(int*);
    void use(const void*), set_up(const void*);
    static __device__ int table[4];
    template <class T> __global__ void kernel(T* p) { *p = table[0]; }
    template <class T> __global__ void fill(T n) { table[0] = n; }
    template <int N> void launch(int* p) { LAUNCH }
    inline Fn pick(int n) { return n ? launch<1> : launch<2>; }
    struct Traits { static constexpr auto entry = kernel<int>; };
"""
# Bodies of an inline function of `p` and `n`, and what stands before it. The verdict is that on `v`.
VERDICTS = {
    "shared": [
        "static bool v; v = !v; kernel<int><<<1, 1>>>(p + v);",
        "static bool v; if (v) v = false; else v = true; BY_ADDRESS use(p + v);",
        "static long v; const long mine = v; v = mine + 4; BY_ADDRESS",
        "static void* v = std::malloc(n); LAUNCH use(v);",
        "static void* v; if (!v) v = std::malloc(n); SET_UP BY_ADDRESS use(v);",
        "static std::vector<int> v(16); kernel<int><<<1, 1>>>(p + v.size());",
        'static const bool v = std::getenv("V"); if (v) SET_UP LAUNCH',
        "static bool v; if (!v) { CHECK(cudaMemset(p, 0, n);) v = true; } CHECK(SET_UP)",
        "static int* v; use(v); v = p; BY_ADDRESS",
        "static bool v; if (!v) { use(p); v = true; } pick(n)(p); SET_UP",
        "static std::once_flag v; std::call_once(v, [&] { use(p); }); LAUNCH",
        "static int v; static bool once; if (!once) { cudaGetDevice(&v); SET_UP once = true; } use(p + v);",
        "inline int cc() { static int v = -1; if (v < 0) v = std::rand(); return v; } | if (cc() > 8) SET_UP",
        "inline int sm() { static bool v; static int c; if (!v) { c = rand(); v = true; } return c; } | if (sm()) SET_UP",
        "inline bool first() { static bool v; bool was = v; v = true; return !was; } | if (first()) use(p); SET_UP",
        "inline bool first(const void* k) { static std::set<const void*> v; return v.insert(k).second; } | "
        "if (first((const void*)kernel<int>)) SET_UP",
        "struct C { int n; }; inline C& one() { static C v; return v; } "
        "inline void go(C& c, int n) { if (c.n) SET_UP } | go(one(), n);",
        "inline std::once_flag v; | std::call_once(v, [&] { use(p); }); SET_UP",
        "struct D { int calls; bool big; }; inline D& state() { static D v; return v; } | "
        "auto& d = state(); if (d.big) SET_UP d.calls++;",
        "struct E { int calls; bool big; void work(int n) { bool did = false; if (big) { did = true; SET_UP } calls += did; } }; "
        "inline E v; | v.work(n);",
        "struct F { Fn all[4]; void add(int n, Fn f) { all[n] = f; } }; inline F& known() { static F v; return v; } | "
        "known().add(n, launch<1>);",
    ],
    "own": [
        "static Fn v; if (!v) v = n ? launch<1> : launch<2>; v(p);",
        "static const Fn v = n ? launch<1> : launch<2>; v(p);",
        "static const auto v = pick(n); v(p);",
        "static Fn v; if (!v) v = [](int* p) { LAUNCH }; use(&p), v(p + n), use((void*)v);",
        "static Fn f; static bool v; if (!v) { f = pick(n); v = true; } f(p);",
        "static Fn f; static std::once_flag v; std::call_once(v, [&] { f = pick(n); }); f(p);",
        "static bool v; if (v) return; v = true; SET_UP",
        "static bool v[8]; bool& done = v[n]; if (!done) { SET_UP done = true; }",
        "static int v; if (n > v) { SET_UP v = n; }",
        "static bool v[8]; bool* done = v + n; if (!*done) { SET_UP *done = true; }",
        "static Fn v; void (**slot)(int*) = &v; if (!*slot) *slot = launch<1>; v(p);",
        "static int v; static std::mutex m; bool grow = false; "
        "{ std::lock_guard<std::mutex> held(m); if (n > v) { v = n; grow = true; } } if (grow) SET_UP",
        "static bool v; int size = 0; if (!v) { size = n; v = true; } if (!size) return; SET_UP",
        "auto k = kernel<int>; static bool v = (set_up((const void*)k), true); use(p + v);",
        "static bool v; if (!v) fill<<<1, 1>>>(n), v = true; LAUNCH",
        "static int sms; static bool v; if (!v) { cudaGetDevice(&sms); SET_UP v = true; } use(p + sms);",
    ],
    "refused": [
        "static int v; if (v++ == 0) set_up((const void*)kernel<int>); BY_ADDRESS",
        "static void* v; if (!v) { v = std::malloc(n); SET_UP } use(v);",
        "static void* w; static bool v; if (!v) { w = std::malloc(n); SET_UP v = true; } use(w);",
        "static bool v; if (!v) { LAUNCH v = true; }",
        "static bool v; if (!v) set_up((const void*)Traits::entry), v = true;",
        "static std::vector<Fn> v; if (v.empty()) v.push_back(launch<1>); v[0](p);",
        "template <class T> struct S { static inline Fn v; }; | Fn& f = S<int>::v; if (!f) f = pick(n); f(p);",
        "inline Fn v; | if (!v) v = launch<1>; v(p + n), use((void*)v);",
        "inline Fn& slot() { static Fn v; return v; } | if (!slot()) slot() = pick(n); slot()(p);",
        "inline bool fresh() { static bool v[9]; bool was = v[1]; v[1] = true; return !was; } | if (fresh()) SET_UP",
        "inline bool done() { static bool v; if (v) return true; v = true; return false; } | if (done()) return; SET_UP",
        "inline bool is_new(int d) { static std::set<int> v; return v.insert(d).second; } | if (is_new(n)) SET_UP",
        "struct C { int size, other; }; inline C& one() { static C v; return v; } "
        "inline void go(int n, C& c) { if (c.size < n) { SET_UP c.size = n; } } | go(n, one());",
        "inline std::once_flag v; | std::call_once(v, [&] { SET_UP });",
        "struct M { Fn f; }; inline void choose(M& m) { m.f = launch<2>; } | static M v; if (!v.f) choose(v); v.f(p);",
        "struct G { static inline std::once_flag v; }; | std::call_once(G::v, [&] { SET_UP });",
        "inline std::atomic<bool> v; | if (!v.exchange(true)) SET_UP",
        "inline bool v; | if (!v) SET_UP v = true;",
        "inline int prepare(int n) { SET_UP return n; } inline const int v = prepare(1); | use(p + v); LAUNCH",
        "struct H { bool ok; void ensure(int n) { if (!this->ok) { SET_UP ok = true; } } void start(int n) { ensure(n); } }; "
        "inline H v; | v.start(n);",
        "struct I { std::once_flag once; static I& the() { static I v; return v; } "
        "void begin(int n) { std::call_once(once, [&] { SET_UP }); } }; | I::the().begin(n);",
        "struct J { bool ok; static J& only() { static J v; return v; } }; | "
        "auto& j = J::only(); if (!j.ok) { SET_UP j.ok = true; }",
        "struct K { Fn f; void apply(int* p) { if (!f) f = launch<2>; f(p); } }; "
        "inline K& lazy() { static K v; return v; } | lazy().apply(p);",
        "struct L { Fn f; void offer(Fn g) { if (!f) f = g; } }; inline L& held() { static L v; return v; } | "
        "held().offer(launch<2>); held().f(p);",
    ],
}


@pytest.mark.slow
def test_a_static_is_copied_only_if_it_is_tied_to_a_kernel_and_shared_only_if_it_is_not(project):
    arguments, _ = use(project, "nvcc")
    cases, code = [(verdict, body) for verdict, bodies in VERDICTS.items() for body in bodies], START
    for number, (_, case) in enumerate(cases):
        before, _, body = case.rpartition(" | ")
        code += f"namespace case{number} {{ {before} inline void f{number}(int* p, int n) {{ {body} }}\n"
        code += f"void call(int* p, int n) {{ f{number}(p, n); }} }}\n"
    recipe = "targets: {k: {kind: static_library, sources: k.cu, install: true}}"
    project.write({"k.cu": code, "buildpy.yaml": "project: {name: p}\n" + recipe}).configure(*arguments)
    project.ninja()
    (report,) = project.out.glob("obj/_own/*.r")
    symbols = {
        "own": re.findall(r"(\S+)\.own\.", run("nm", report.with_suffix(".o"))),
        "refused": json.loads(report.read_text())["statics"],
    }
    found = {
        int(number): verdict
        for verdict, names in symbols.items()
        for number in re.findall(r"(?m)^case(\d+).*::v$", run("c++filt", "_", *names))
    }
    judged = [(found.get(number, "shared"), body) for number, (_, body) in enumerate(cases)]
    assert [each for each in judged if each not in cases] == []
