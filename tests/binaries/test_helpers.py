"""A flag or a cache that another source keeps for a kernel is found as one in a header is."""

import pytest
from compilers import use

pytestmark = pytest.mark.slow

SHARED = """
    #include <functional>
    #include <mutex>
    #include <set>
    #include <string>
    using Fn = void (*)(int*);
    struct Handle { bool ready; int size, calls; };
    struct Guard { Guard(const char* name); bool is_first; };
    struct Context { virtual bool first_use() = 0; };
    struct Plan { const void* kernel; };
    bool ask(const char* name), inner(), &flag(const char* name);
    void mark(), init_log(), note(bool* is_new), once(const std::function<void()>& work), keep(Fn), allow(const char*, const void*);
    void upload(void*);
    Context& context();
    Plan& plan_for(int);
    Fn kept();
    int get_device_limit(int);
    extern bool ready;
"""
KERNEL = """
    template <class T> __global__ void kernel(T* p) { *p = 1; }
    template <class T> void launch(T* p) { kernel<<<1, 1>>>(p); }
    #define SET_UP cudaFuncSetCacheConfig((const void*)kernel<int>, cudaFuncCachePreferL1);
"""
ASKS, CALLS_BACK, ALLOWS = 'if (ask("k")) SET_UP', "once([&] { SET_UP });", 'allow("k", (const void*)kernel<int>);'
NAMES, WORK = "static std::set<std::string> seen;", "void once(const std::function<void()>& work)"
ALLOW = 'extern "C" int cudaFuncSetCacheConfig(const void*, int);\nvoid allow(const char* name, const void* k)'
UPLOADS = "void* to; cudaGetSymbolAddress(&to, (const void*)&table), upload(to);"
UPLOAD = 'extern "C" int cudaMemset(void*, int, unsigned long);\nvoid upload(void* to)'
ONCE = "static bool done; if (!done) { %s SET_UP done = true; }"
# What comes before the launch, and the other source.
REMEMBERING = [
    (ASKS, f"bool ask(const char* name) {{ {NAMES} return seen.insert(name).second; }}"),
    (ASKS, "bool ask(const char*) { return inner(); }"),
    (
        'if (ask("k")) { SET_UP mark(); }',
        "static bool done; bool ask(const char*) { return !done; } void mark() { done = true; }",
    ),
    ("if (!ready) { SET_UP mark(); }", "bool ready; void mark() { ready = true; }"),
    ("bool is_new; note(&is_new); if (is_new) SET_UP", "void note(bool* is_new) { static int n; *is_new = !n++; }"),
    ('if (Guard("k").is_first) SET_UP', "Guard::Guard(const char*) { static int n; is_first = !n++; }"),
    (
        "if (context().first_use()) SET_UP",
        "struct Own : Context { int n; bool first_use() { return !n++; } }; Context& context() { static Own c; return c; }",
    ),
    (
        'bool& on = flag("k"); if (!on) SET_UP on = true;',
        "bool& flag(const char* s) { static bool a[256]; return a[*s]; }",
    ),
    (CALLS_BACK, WORK + " { static std::once_flag flag; std::call_once(flag, work); }"),
    (ALLOWS, f"{ALLOW} {{ {NAMES} if (seen.insert(name).second) cudaFuncSetCacheConfig(k, 2); }}"),
    ("if (!kept()) keep(launch<int>); kept()(p);", "static Fn f; void keep(Fn g) { f = g; } Fn kept() { return f; }"),
    (
        "Plan& it = plan_for(1); if (!it.kernel) it.kernel = (const void*)kernel<long>; "
        "cudaLaunchKernel(it.kernel, 1, 1, (void**)&p, 0, 0); return;",
        "Plan& plan_for(int n) { static Plan all[4]; return all[n]; }",
    ),
    ("if (!h.ready) { SET_UP h.ready = true; }", ""),
    (ONCE % "mark();", "static void* table; void mark() { table = operator new(8); }"),
    (ONCE % "mark();", ""),
    (ONCE % "init_log();", "static int lines; void init_log() { lines = 0; }"),
    (UPLOADS, UPLOAD + " { static bool done; if (!done) cudaMemset(to, 1, 4); done = true; }"),
]
FINE = [
    (ASKS, "bool ask(const char*) { static const int most = get_device_limit(0); return most > 48; }"),
    (ASKS, "bool is_large; static int calls; bool ask(const char*) { return ++calls, is_large; }"),
    (CALLS_BACK, WORK + " { static int calls; ++calls, work(); }"),
    ('if (ask("k")) mark(); SET_UP', "bool ask(const char*) { return inner(); }"),
    (
        ALLOWS,
        ALLOW + " { static std::set<const void*> seen; if (seen.insert(k).second) cudaFuncSetCacheConfig(k, 2); }",
    ),
    (f"static bool done; if (!done) {ALLOWS} done = true;", ALLOW + " { cudaFuncSetCacheConfig(k, 2); }"),
    ("keep(launch<int>);", "static Fn all[9]; static int n; void keep(Fn f) { all[n++] = f; }"),
    ("if (get_device_limit(0)) SET_UP mark();", "int get_device_limit(int) { return inner(); } void mark() {}"),
    (ONCE % 'if (ask("k"))', "bool ask(const char* name) { return *name; }"),
    ("h.size = *p; if (h.size > 48) SET_UP h.calls++;", ""),
    (UPLOADS, UPLOAD + " { static int calls; ++calls, cudaMemset(to, 1, 4); }"),
]


@pytest.mark.parametrize(
    ("compiler", "case"),
    [("nvcc", each) for each in REMEMBERING + FINE]
    + [
        (name, each)
        for at, name in enumerate(["nvcc 12", "clang as nvcc", "hipcc"])
        for each in (REMEMBERING + FINE)[at::3]
    ],
)
def test_a_link_is_refused_just_if_another_source_remembers_something_of_a_kernel(project, compiler, case):
    arguments, language = use(project, compiler)
    first, second = ("80", "90") if language == "cuda" else ("gfx908", "gfx90a")
    code = f"{SHARED}{KERNEL}inline void go(int* p, Handle& h) {{ {case[0]} launch(p); }}\n"
    code = "static __device__ int table;\n" * (case[0] == UPLOADS) + code
    code = code if language == "cuda" else "#include <hip/hip_runtime.h>\n" + code.replace("cuda", "hip")
    project.write({f"{each}.cu": f"{code}void {each}(int* p, Handle& h) {{ go(p, h); }}" for each in "ab"})
    project.write({"c.cpp": SHARED + case[1].replace("cuda", language), "d.c": "int n;"})
    project.write({"e.cpp": 'extern "C" int n;\nbool inner() { return !n++; }'})
    sets = (
        f"{{files: {name}.cu, archs: [{arch}], language: {language}}}"
        for name, arch in zip("ab", (first, second), strict=True)
    )
    project.write(f"targets: {{k: {{kind: shared_library, sources: [{', '.join(sets)}, '*.cpp', d.c]}}}}")
    project.configure(*arguments, "--archs", f"{first},{second}")
    said = project.ninja(status=None if case in REMEMBERING else 0)
    assert ("is used where a kernel is set up or chosen" in said) is (case in REMEMBERING)
