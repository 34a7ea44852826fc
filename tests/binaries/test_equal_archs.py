"""Isolation renames an object's kernels. That must not part it from an object with equal archs, unseen."""

import shlex

import fake_runtimes
import pytest
from machine import need
from project import run

pytestmark = pytest.mark.slow

HEADER = """
    #include <cstdio>
    template <class T> __global__ void kernel(T*) {}
    template <class T> struct Op {
        static inline bool ready;
        static const void* go() {
            if (!ready) cudaFuncSetAttribute(kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1), ready = true;
            kernel<T><<<1, 1, 1>>>(nullptr);
            return (const void*)kernel<T>;
        }
    };
    const void* of_library();
"""
FILES = {
    "include/op.h": HEADER,
    "lib.cu": '#include "op.h"\nconst void* of_library() { return Op<int>::go(); }',
    "same.cu": '#include "op.h"\nint main() { return of_library() != Op<int>::go(); }',
    "other.cu": '#include "op.h"\nint main() { return of_library() == Op<long>::go(); }',
}
LIBRARY = "kind: %s_library, sources: lib.cu, public: {include_dirs: include, std: c++17}"


@pytest.mark.parametrize(
    ("keys", "beside"),
    [("install: true", ""), ("", "mixed: {kind: executable, sources: other.cu, archs: [90], deps: lib},")],
    ids=["installed", "mixed elsewhere"],
)
def test_a_test_shares_its_kernels_with_a_library_that_is_isolated_for_other_links(project, keys, beside):
    project.write(FILES).write(f"""
        project: {{name: p}}
        targets: {{{beside}
          lib: {{{LIBRARY % "static"}, archs: [80], {keys}}},
          same: {{kind: executable, sources: same.cu, archs: [80], deps: lib}}}}
    """)
    project.build("--archs", "80,90", "--nvcc", need("nvcc 12"))
    project.run("same")


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_another_tools_link_is_refused_if_it_has_its_own_copy_of_a_kernel_with_a_shared_flag(project, kind):
    nvcc = need("nvcc 12")
    project.write(FILES).write(f"project: {{name: p}}\ntargets: {{lib: {{{LIBRARY % kind}, install: true}}}}")
    project.configure("--archs", "80", "--nvcc", nvcc)
    project.buildpy("install", "--prefix", prefix := project.root.parent / "prefix")
    libs = shlex.split(run(need("pkg-config"), "--libs", "p", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}))
    runtime = [f"-L{nvcc.rpartition('/bin/')[0]}/lib", "-lcudart_static", f"-Wl,-rpath,{prefix}/lib"]
    for name in ("same", "other"):
        run(nvcc, "-std=c++17", "-arch=sm_80", "-Iinclude", "-c", f"{name}.cu", cwd=project.root)
    for linker in ("bfd", "gold"):
        link = ("c++", f"-fuse-ld={linker}")
        said = run(*link, "same.o", *libs, *runtime, cwd=project.root, status=1)
        assert "only one of them would be set up" in said or (kind, linker) == ("shared", "gold")  # it gives up sooner
        run(*link, "other.o", *libs, *runtime, "-o", "other", cwd=project.root)
        run(project.root / "other")


def test_a_shared_library_exports_a_kernel_that_it_instantiates_and_sets_up_for_its_users(project):
    header = (
        "template <class T> __global__ void k(T*) {}\nextern template __global__ void k(int*);\nconst void* init();\n"
    )
    init = "const void* init() { cudaFuncSetAttribute(k<int>, cudaFuncAttribute(8), 1); return (void*)k<int>; }"
    project.write({"k.cu": f"{header}template __global__ void k(int*);\n{init}"})
    project.write({"main.cu": header + "int main() { return init() != (void*)k<int>; }"}).write("""
        targets:
          k: {kind: shared_library, sources: k.cu, install: true}
          app: {kind: executable, sources: main.cu, deps: k}
    """)
    project.build("--archs", "80", "--nvcc", need("nvcc 12"))
    project.run("app")


def test_a_variant_is_checked_against_a_test_that_links_it_alone(project):
    project.write(FILES | {"main.cpp": "int main() {}"}).write(f"""
        project: {{name: p}}
        targets:
          "lib${{{{ n }}}}": {{{LIBRARY % "static"}, matrix: {{n: [1, 2]}}, defines: {{N: "${{{{ n }}}}"}}, install: true}}
          same: {{kind: executable, sources: same.cu, deps: lib2}}
    """)
    project.configure("--archs", "80", "--nvcc", need("nvcc 12"))
    assert "'Op<int>::ready' is used where a kernel is set up" in project.ninja(status=None)


def test_a_constant_table_and_a_thread_lead_to_each_objects_own_kernel(project):
    need("nvcc")
    header = """
        #include <thread>
        template <class T> __global__ void kernel(T*) {}
        template <class T> void go() { kernel<T><<<1, 1>>>(nullptr); }
        inline constexpr void (*table[])() = {go<int>, go<char>};
        inline void both(int n) { table[n](); std::thread([] { go<long>(); }).join(); }
    """
    project.write({f"{it}.cu": f"{header}void {it}(int n) {{ both(n); }}" for it in "ab"})
    project.write({"main.cpp": fake_runtimes.CUDA + "void a(int), b(int);\nint main() { a(0), b(1); }"})
    sources = "[main.cpp, {files: a.cu, archs: [80]}, {files: b.cu, archs: [90]}]"
    project.write(f"targets: {{app: {{kind: executable, sources: {sources}, std: c++17, deps: threads}}}}")
    project.build("--archs", "80,90")
    assert project.run("app").split() == ["80", "80", "90", "90"]
