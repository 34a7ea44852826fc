"""The statics that hold a kernel's state go with each object's kernel. All others stay one for the program."""

import json
import re
import shlex

import fake_runtimes
import pytest
from compilers import use
from machine import need
from project import run

HEADER = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #endif
    #include <cstdio>
    #include <mutex>
    void set_up(const void* kernel);
    template <class T> __global__ void kernel(T* p) { *p = 1; }
    inline long& total() { static long n; return n; }
    inline bool& verbose() { static bool on; return on; }
    template <class T> void flagged(T* p) {
        static bool once = false;
        if (!once) set_up((const void*)kernel<T>), once = true;
        total()++, verbose() ^= 1;
        kernel<<<1, 1>>>(p);
    }
    template <class T> void guarded(T* p) {
        static int done = (set_up((const void*)kernel<T>), std::printf("%s", ""));
        kernel<<<1, 1>>>(p + done);
    }
    template <class T> void called_once(T* p) {
        static std::once_flag flag;
        std::call_once(flag, [] { set_up((const void*)kernel<T>); });
    }
    template <class T> void stored(T* p) {
        static void (*volatile late)(T*);
        static void (*volatile early)(T*) = kernel<T>;
        if (!late) late = kernel<T>;
        set_up((const void*)late), set_up((const void*)early);
    }
    struct Plan { Plan() { static thread_local int n; if (!n) set_up((const void*)kernel<long>), n = 1; } };
    template <class T> void ensure(void (*given)(T*)) { static bool once; if (!once) set_up((const void*)given), once = true; }
    template <class T> void cache(void (*given)(T*)) { static auto first = given; set_up((const void*)first); }
    template <class T> void passed(T*) { static std::mutex lock; std::lock_guard<std::mutex> held(lock); ensure(kernel<T>), cache(kernel<T>); }
    template <class T> void launcher(T* p) { kernel<<<1, 1>>>(p); }
    inline void tuned() { static void (*volatile best)(int*); if (!best) best = launcher<int>; best(nullptr); }
    inline bool toggled() { static bool odd; kernel<int><<<1, 1>>>(nullptr); return odd = !odd; }
    inline int counted() { static int calls; kernel<int><<<1, 1>>>(nullptr); return ++calls; }
"""
USER = """
    #include "shared.h"
    void NAME() {
        flagged<int>(nullptr), guarded<char>(nullptr), called_once<short>(nullptr), stored<float>(nullptr), Plan();
        passed<double>(nullptr), tuned();
        int calls = counted() + 10 * toggled();
        std::printf("%d %ld %d\\n", calls, total(), verbose());
    }
"""
MAIN = "void set_up(const void* kernel) { launch(kernel); }\nvoid first(), second();\nint main() { first(); second(); }"
SOURCES = {"shared.h": HEADER, **{f"{name}.cu": USER.replace("NAME", name) for name in ("first", "second")}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "build_type"),
    [
        ("nvcc", "release"),
        ("nvcc", "debug"),
        ("nvcc 12", "release"),
        ("clang as nvcc", "release"),
        ("hipcc", "release"),
    ],
)
def test_each_kernel_is_set_up_once_and_singletons_and_counters_stay_one(project, compiler, build_type):
    arguments, language = use(project, compiler)
    first, second = ("80", "90") if language == "cuda" else ("gfx908", "gfx90a")
    sources = [
        f"{{files: {name}.cu, archs: [{arch}], language: {language}}}"
        for name, arch in (("first", first), ("second", second))
    ]
    project.write(SOURCES | {"main.cpp": getattr(fake_runtimes, language.upper()) + MAIN})
    project.write(f"targets: {{app: {{kind: executable, sources: [main.cpp, {', '.join(sources)}], deps: threads}}}}")
    project.build(*arguments, "--archs", f"{first},{second}", "--build-type", build_type)
    first, second = (f"{arch.removeprefix('gfx')} " * 13 for arch in (first, second))
    assert project.run("app") == f"{first}11 1 1\n{second}2 2 0\n"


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


INSTALLED = """
    project: {name: ops}
    defaults: {install: true}
    targets:
      first: {kind: %s_library, sources: first.cu, archs: [%s]}
      second: {kind: %s_library, sources: second.cu, archs: [90a]}
"""


def link_installed(project, kind, archs):
    """Install two libraries that no target of the project links together, and link main.cpp with them."""
    project.write(INSTALLED % (kind, archs, kind)).configure("--archs", "80,90")
    project.buildpy("install", "--prefix", prefix := project.root.parent / "prefix")
    flags = run(
        need("pkg-config"), "--libs", "ops-first", "ops-second", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    )
    run("c++", "main.cpp", *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib", "-o", "app", cwd=project.root)
    return run(project.root / "app")


@pytest.mark.slow
def test_installed_libraries_keep_their_kernels_in_another_tools_link(project):
    need("nvcc")
    project.write(SOURCES | {"main.cpp": fake_runtimes.CUDA + MAIN})
    assert link_installed(project, "static", "80") == f"{'80 ' * 13}11 1 1\n{'90 ' * 13}2 2 0\n"


@pytest.mark.slow
def test_a_users_library_keeps_its_kernels_behind_an_installed_one(project):
    need("nvcc")
    header = (
        "template <class T> __global__ void kernel(T*) {}\ntemplate <class T> void fill(T* p) { kernel<<<1, 1>>>(p); }"
    )
    files = {f"{name}.cu": f"{header}\nvoid {name}() {{ fill<int>(0); }}" for name in ("theirs", "mine")}
    project.write(files).write(
        "project: {name: ops}\ntargets: {theirs: {kind: static_library, sources: theirs.cu, install: true}}"
    )
    project.configure("--archs", "90", "--build-type", "debug")
    project.buildpy("install", "--prefix", project.root / "prefix")
    project.write(
        {"main.cpp": fake_runtimes.CUDA + "void theirs(), mine();\nint main() { theirs(); mine(); }"}
    ).write("""
        targets:
          ops: {kind: external, find: {path: prefix, public: {libs: lib/libtheirs.a}}}
          mine: {kind: static_library, sources: mine.cu}
          app: {kind: executable, sources: main.cpp, deps: [ops, mine]}
    """).build("--archs", "80")
    assert project.run("app") == "90 80 "
    recipe = (project.root / "buildpy.yaml").read_text()
    project.write(recipe.replace("deps: [ops, mine]", "deps: mine, libs: theirs")).configure()
    assert "_isolate" not in project.commands()
    project.configure(f"-DCMAKE_EXE_LINKER_FLAGS=-L{project.root}/prefix/lib")
    assert "_isolate" in project.commands()
    project.env["LIBRARY_PATH"] = f"{project.root}/prefix/lib"
    for flag in ("-ltheirs", "prefix/lib/libtheirs.a"):
        project.write(recipe.replace("deps: [ops, mine]", f"deps: mine, link_flags: {flag}"))
        project.configure("-DCMAKE_EXE_LINKER_FLAGS=")
        assert "_isolate" in project.commands()


@pytest.mark.slow
def test_a_plugin_is_isolated_if_its_project_links_what_loads_an_isolated_library(project):
    need("nvcc")
    source = (
        "template <class T> __global__ void kernel(T*) {}\ntemplate <class T> void fill(T* p) { kernel<<<1, 1>>>(p); }"
    )
    project.write(
        {"k.cu": source + "\ntemplate void fill(int*);\nvoid k() {}", "api.cpp": "void k();\nint main() { k(); }"}
    )
    project.write("""
        project: {name: ops}
        targets:
          k: {kind: shared_library, sources: k.cu, install: true}
          api: {kind: shared_library, sources: api.cpp, deps: k, install: true}
    """).configure("--archs", "80")
    project.buildpy("install", "--prefix", project.root / "prefix")
    project.write("""
        targets:
          app: {kind: executable, sources: api.cpp, libs: prefix/lib/libapi.so}
          plugin: {kind: shared_library, sources: k.cu}
    """).configure("--archs", "90")
    assert "_isolate" in project.commands()


ONE_FOR_THE_PROGRAM = """
    #include <thrust/execution_policy.h>
    #include <thrust/fill.h>
    template <class T> __global__ void kernel(T*) {}
    struct Pool { int* data = nullptr; Pool() { if (data) thrust::fill(thrust::device, data, data + 1, 0); } };
    inline Pool& pool() { static Pool one; return one; }
    inline int next(int* p) {
        static long id;
        if (p) cudaLaunchKernel((const void*)kernel<int>, 1, 1, (void**)&p, 0, 0);
        return ++id;
    }
    void* NAME(int* id) { return *id = next(pool().data), &pool(); }
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "archs"), [("static", "80"), ("shared", "90a")])
def test_singletons_and_counters_beside_kernels_stay_one_in_installed_libraries(project, kind, archs):
    need("nvcc")
    code = ONE_FOR_THE_PROGRAM
    if archs == "90a":  # with equal archs, even one that sets a kernel up
        code = code.replace("Pool() {", "Pool() { cudaFuncSetCacheConfig(kernel<int>, cudaFuncCachePreferL1);")
    project.write({f"{name}.cu": code.replace("NAME", name) for name in ("first", "second")})
    main = "#include <cstdio>\nvoid *first(int*), *second(int*);\nint main() { int id; void* one = first(&id);"
    project.write({"main.cpp": main + ' bool same = one == second(&id); std::printf("%d %d", same, id); }'})
    assert link_installed(project, kind, archs) == "1 2"


ON_A_GPU = """
    #include <cstdio>
    template <class T> __global__ void kernel(T* p) {
        extern __shared__ int room[];
        room[20000] = 0;
    #ifdef __CUDA_ARCH_FEAT_SM90_ALL
        *p = 1 + room[20000];
    #else
        *p = 2 + room[20000];
    #endif
    }
    template <class T> void fill(T* p) {
        static bool once = false;
        if (!once) cudaFuncSetAttribute(kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000), once = true;
        kernel<<<1, 1, 100000>>>(p);
    }
    template <class T> void by_pointer(T* p) {
        static void (*volatile chosen)(T*);
        if (!chosen) chosen = kernel<T>;
        chosen<<<1, 1, 100000>>>(p);
    }
    void NAME() {
        int* p;
        cudaMallocManaged(&p, 8);
        p[0] = p[1] = 0;
        fill(p), by_pointer(p + 1), cudaDeviceSynchronize();
        std::printf("%d %d %s\\n", p[0], p[1], cudaGetErrorName(cudaGetLastError()));
    }
"""


@pytest.mark.parametrize("link", ["own", "static", "shared"])
def test_each_kernel_gets_its_shared_memory_and_its_stored_pointer_on_a_gpu(project, link):
    need("nvcc"), need("gpu")
    project.write({f"{name}.cu": ON_A_GPU.replace("NAME", name) for name in ("first", "second")})
    project.write({"main.cpp": "void first(), second();\nint main() { first(); second(); }"})
    right = "2 2 cudaSuccess\n1 1 cudaSuccess\n"
    if link != "own":
        assert link_installed(project, link, "80, 90") == right
        return
    project.write("targets: {app: {kind: executable, sources: [main.cpp, first.cu, {files: second.cu, archs: [90a]}]}}")
    project.build("--archs", "80,90")
    assert project.run("app") == right
    as_compiled = project.commands("app").splitlines()[-1].replace("obj/_own/", "obj/")
    assert run("sh", "-c", f"{as_compiled} && bin/app", cwd=project.out) != right
