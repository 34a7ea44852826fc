"""The statics that hold a kernel's state go with each object's kernel. All others stay one for the program."""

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


@pytest.mark.slow
def test_a_profilers_range_is_not_followed_and_may_be_marked_for_each_copy(project):
    # As NVTX does, it sends each mark through a table of functions, which its first use fills.
    need("nvcc")
    marks = 'extern "C" { inline void (*nvtxTable)(); void nvtxFill(); inline void nvtxMark() { nvtxFill(), nvtxTable(); } }'
    header = HEADER.replace("void set_up(", f"{marks}\nvoid set_up(").replace(
        "once = true;", "once = true, nvtxMark();"
    )
    project.write(SOURCES | {"shared.h": header})
    project.write("targets: {k: {kind: shared_library, sources: [first.cu, {files: second.cu, archs: [90]}]}}")
    project.configure("--archs", "80,90")
    assert "LINK" in project.ninja()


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


WITH_DEVICE_STATE = """
    #include <cstdio>
    static __device__ int count = 5;
    static __constant__ int step;
    template <class T> __global__ void kernel(T* p) { *p = count += step; }
    inline void advance(int* p) {
        static void* place;
        static const int one = 1, uploaded = cudaMemcpyToSymbol(step, &one, sizeof one);
        if (!place) cudaGetSymbolAddress(&place, count);
        cudaMemset(place, uploaded, sizeof count);
        kernel<<<1, 1>>>(p);
    }
    void NAME() {
        int* p;
        cudaMallocManaged(&p, 4);
        advance(p), cudaDeviceSynchronize();
        std::printf("%d ", *p);
    }
"""


def test_each_object_clears_and_fills_its_own_device_variables_on_a_gpu(project):
    need("nvcc"), need("gpu")
    project.write({f"{name}.cu": WITH_DEVICE_STATE.replace("NAME", name) for name in ("first", "second")})
    project.write({"main.cpp": "void first(), second();\nint main() { first(); second(); }"})
    project.write("targets: {app: {kind: executable, sources: [main.cpp, first.cu, {files: second.cu, archs: [90a]}]}}")
    project.build("--archs", "80,90")
    assert project.run("app") == "1 1 "


@pytest.mark.slow
def test_a_batch_that_plain_ninja_compiled_in_parts_is_isolated(project):
    need("nvcc")
    files = {f"{name}.cu": "constexpr int tile = 1;\n" + USER.replace("NAME", name) for name in ("first", "other")}
    project.write(SOURCES | files | {"main.cpp": fake_runtimes.CUDA + MAIN})
    sources = "[main.cpp, {files: [first.cu, other.cu], archs: [80], unity: true}, {files: second.cu, archs: [90]}]"
    project.write(f"targets: {{app: {{kind: executable, sources: {sources}, deps: threads}}}}")
    project.configure("--archs", "80,90")
    assert "compiled one after another" in project.ninja()
    assert project.run("app") == f"{'80 ' * 13}11 1 1\n{'90 ' * 13}2 2 0\n"
