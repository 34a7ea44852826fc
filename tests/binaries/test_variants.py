"""Variants of one source, and libraries that meet in a process, each launch their own kernels or are refused."""

import random
import sys

import fake_runtimes
import pytest
from compilers import use
from kernel_sources import KERNEL, VIRTUAL
from machine import need
from planning import plan
from project import run

from buildpy.graph.actions import Isolate

VARIANTS = """
    defaults: {cuda_runtime: shared}
    targets:
      "k.${{ v }}": {kind: %s, matrix: {v: {a: {%s}, b: {%s}}}, sources: [k.cu, api.cpp], defines: {NAME: "${{ v }}"}}
      app: {kind: executable, sources: [main.cpp, runtime.cpp], deps: k}
"""


def variants(project, source, api, kind, first, second):
    need("nvcc")
    # This runtime prints where the code lies, so two variants differ even with equal archs.
    runtime = fake_runtimes.CUDA.replace("code[11]", "(unsigned long)code")
    files = {"k.cu": source, "api.cpp": api, "runtime.cpp": runtime}
    project.write(files | {"main.cpp": "void a(), b();\nint main() { a(); b(); }"})
    project.write(VARIANTS % (kind, first, second)).configure("--archs", "80,90", "--build-type", "dev")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["static_library", "shared_library"])
def test_each_variant_of_a_source_launches_its_own_kernel(project, kind):
    source = KERNEL + "template <class T> void go(T* p) { kernel<<<1, 1>>>(p); }\nvoid NAME() { go<int>(0); }"
    variants(project, source, "", kind, "archs: [80]", "archs: [80], cuda_flags: --use_fast_math")
    project.rebuild()
    assert len(set(project.run("app").split())) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["static_library", "shared_library"])
@pytest.mark.parametrize(
    ("second", "is_refused"),
    [("archs: [90]", True), ("archs: [80], cuda_flags: --use_fast_math", True), ("archs: [80]", False)],
)
def test_an_ordinary_launcher_that_two_libraries_define_is_refused_if_their_kernels_differ(
    project, kind, second, is_refused
):
    source = "static __global__ void k(float* p) { *p = sinf(*p); }\nvoid go() { k<<<1, 1>>>(0); }"
    variants(project, source, "void go();\nvoid NAME() { go(); }", kind, "archs: [80]", second)
    assert ("api.cpp calls 'go()', which k.cu (" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize("second", ["archs: [90]", "archs: [80]"])
def test_modules_that_meet_only_in_a_process_each_set_up_their_own_kernel(project, second):
    need("nvcc")
    source = KERNEL + (
        "template <class T> int go() { static bool once; if (once) return 0;\n"
        "cudaFuncSetAttribute(kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1); once = true; return 1; }\n"
        'extern "C" int set_up() { return go<int>(); }'
    )
    project.write({"k.cu": source}).write(f"""
        targets:
          a: {{kind: shared_library, sources: k.cu, archs: [80]}}
          b: {{kind: shared_library, sources: k.cu, {second}}}
    """).build("--archs", "80,90")
    script = "import ctypes, sys; print([ctypes.CDLL(each).set_up() for each in sys.argv[1:]])"
    assert run(sys.executable, "-c", script, *project.out.glob("lib/*.so")) == "[1, 1]\n"


@pytest.mark.parametrize(("flags", "isolated"), [("-rdynamic", 2), ("'-Wl,-E'", 2), ("-s", 0)])
def test_a_program_that_shows_its_symbols_may_meet_a_plugin(flags, isolated):
    recipe = f"""
        targets:
          host: {{kind: executable, sources: a.cu, link_flags: {flags}}}
          plugin: {{kind: shared_library, sources: b.cu, archs: [90a]}}
    """
    steps = plan(recipe, ["a.cu", "b.cu"], archs="80,90").graph.steps.values()
    assert sum(isinstance(step, Isolate) for step in steps) == isolated


def test_a_link_to_a_source_is_a_variant_of_it(project):
    need("nvcc")
    project.write({"a.cu": ""}).write("targets: {app: {kind: executable, sources: [a.cu, {files: b.cu, defines: B}]}}")
    (project.root / "b.cu").symlink_to("a.cu")
    project.configure("--archs", "80")
    assert "obj/_own/" in project.commands()


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "hipcc"])
@pytest.mark.parametrize("is_kernel_shared", [False, True])
def test_two_libraries_may_not_share_the_name_of_a_plain_kernel_or_of_its_launcher(project, compiler, is_kernel_shared):
    arguments, language = use(project, compiler)
    first, second = ("80", "90") if language == "cuda" else ("gfx908", "gfx90a")
    kernel, launcher = ("kernel", "NAME") if is_kernel_shared else ("NAME", "go")
    source = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
    source += f'__attribute__((visibility("default"))) __global__ void {kernel}(int*) {{}}\n'
    source += f"void {launcher}() {{ {kernel}<<<1, 1>>>(0); }}"
    main = "void a(), b();\nint main() { a(); b(); }" if is_kernel_shared else "void go();\nint main() { go(); }"
    project.write({"k.cu": source, "main.cpp": main}).write(f"""
        filters: {{match: k.cu, language: {language}}}
        targets:
          a: {{kind: shared_library, sources: k.cu, archs: [{first}], defines: NAME=a}}
          b: {{kind: shared_library, sources: k.cu, archs: [{second}], defines: NAME=b}}
          app: {{kind: executable, sources: main.cpp, deps: [a, b]}}
    """).configure(*arguments, "--archs", f"{first},{second}")
    assert "each define with their own kernel" in project.ninja(status=None)


@pytest.mark.slow
def test_variants_whose_kernels_differ_only_in_data_may_not_share_a_vtable(project):
    source = "__constant__ int factor = FACTOR;\n" + VIRTUAL.replace("*p = 1", "*p = factor")
    variants(project, source, "", "shared_library", *(f"cuda_flags: -DFACTOR={n}" for n in "23"))
    assert "leads to a kernel" in project.ninja(status=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "keys", "second", "is_refused"),
    [
        ("nvcc", "rdc: true", "defines: FACTOR=0.3", True),
        ("nvcc", "rdc: true", "defines: FACTOR=0.3, archs: [80]", True),
        ("nvcc", "rdc: true", "defines: [FACTOR=0.1, IDLE], archs: [80]", False),
        ("nvcc", "rdc: true, lto: true", "defines: FACTOR=0.3", True),
        ("hipcc", "rdc: true, language: hip", "defines: FACTOR=0.3", True),
    ],
)
def test_with_rdc_variants_share_a_kernel_only_if_its_code_is_seen_to_be_equal(
    project, compiler, keys, second, is_refused
):
    arguments, language = use(project, compiler)
    source = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
    source += "template <class T> __global__ void kernel(T* p) { *p *= FACTOR; }\n"
    source += "[[gnu::used]] static void go(double* p) { kernel<<<1, 1>>>(p); }"
    project.write({"k.cu": source}).write(f"""
        targets:
          a: {{kind: object_library, sources: k.cu, {keys}, defines: FACTOR=0.1}}
          b: {{kind: object_library, sources: k.cu, {keys}, {second}}}
          both: {{kind: shared_library, deps: [a, b], {keys}}}
    """).configure(*arguments, "--archs", "80,90" if language == "cuda" else "gfx90a")
    assert ("the device link keeps only one" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.parametrize("seed", range(20))
def test_objects_get_equal_names_only_within_one_variant(seed):
    chosen, sources = random.Random(seed), ["a.cu", "b.cu", "c.cu"]
    held = {tile: ["a.cu", *chosen.sample(sources[1:], chosen.randrange(3))] for tile in "123"}
    targets = [f"k{tile}: {{kind: static_library, sources: {each}, defines: T={tile}}}" for tile, each in held.items()]
    targets.append(f"lite: {{kind: static_library, sources: {chosen.choice(held['2'])}, defines: T=2, install: true}}")
    chosen.shuffle(targets)
    recipe = f"targets: {{{', '.join(targets)}, app: {{kind: executable, sources: m.cpp, deps: [k1, k2, k3]}}}}"
    graph = plan(recipe, [*sources, "m.cpp"], archs="80").graph
    found = {
        (next(arg for arg in graph.compiles[step.inputs[0]].flags.args if "T=" in arg), step.variant)
        for step in graph.steps.values()
        if isinstance(step, Isolate)
    }
    assert len(found) == len(dict(found)) == len({variant for _, variant in found} - {0}) == 3


@pytest.mark.slow
def test_variants_in_batches_that_start_with_other_sources_are_still_checked(project):
    need("nvcc")
    code = "template <class T> __global__ void kernel(T* p) { *p = TILE; }\n"
    code += "struct Op { virtual void run() { kernel<int><<<1, 1>>>(0); } };\nOp* NAME() { return new Op; }"
    project.write({"op.cu": code, "extra.cu": "", "main.cpp": "int main() {}"}).write("""
        targets:
          a: {kind: object_library, sources: [extra.cu, op.cu], defines: {TILE: 1, NAME: a}, unity: true}
          b: {kind: object_library, sources: op.cu, defines: {TILE: 2, NAME: b}}
          app: {kind: executable, sources: main.cpp, deps: [a, b]}
    """).configure("--archs", "80")
    assert "'vtable for Op' leads to a kernel" in project.ninja(status=None) and "extra+" in project.commands()


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "hipcc"])
def test_a_device_variable_that_two_device_links_would_share_by_name_is_refused(project, compiler):
    arguments, language = use(project, compiler)
    archs = ("80", "90") if language == "cuda" else ("gfx908", "gfx90a")
    code = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\ntemplate <class T> __constant__ T scale;\n"
    code += "__global__ void NAME(float* p) { *p = scale<float>; }\n"
    code += f"void NAME(float x) {{ (void){language}MemcpyToSymbol(scale<float>, &x, 4); }}"
    project.write({f"{it}.cu": code.replace("NAME", it) for it in "ab"} | {"main.cpp": "int main() {}"}).write(f"""
        targets:
          a: {{kind: shared_library, sources: a.cu, rdc: true, archs: [{archs[0]}], language: {language}}}
          b: {{kind: shared_library, sources: b.cu, rdc: true, archs: [{archs[1]}], language: {language}}}
          app: {{kind: executable, sources: main.cpp, deps: [a, b]}}
    """).configure(*arguments, "--archs", ",".join(archs))
    is_refused = language == "hip"  # nvcc gives each library's variable a name of its own
    assert ("the host has one name for both" in project.ninja(status=None if is_refused else 0)) is is_refused


def sweep(project, source, keys="", kind="static_library"):
    """Two variants of a source, in which V is 1 and 2."""
    need("nvcc")
    project.write({"k.cu": f"#include <cstdio>\n{KERNEL}{source}", "runtime.cpp": fake_runtimes.CUDA})
    project.write({"main.cpp": "void a(), b();\nint main() { a(); b(); }"})
    project.write(VARIANTS.replace(", api.cpp", "") % (kind, f"defines: V=1{keys}", f"defines: V=2{keys}"))
    project.configure("--archs", "80", "--build-type", "debug")


@pytest.mark.slow
def test_each_variant_computes_with_its_own_inline_functions(project):
    source = """
        inline int tile() { return V; }
        inline int next() { static int n; return ++n; }
        inline void go() { static int size; if (!size) size = tile() * 10; printf("%d %d ", size, next()); kernel<int><<<size, 1>>>(0); }
        void NAME() { go(); }
    """
    sweep(project, source)
    project.rebuild()
    assert project.run("app") == "10 1 80 20 2 80 "


@pytest.mark.slow
@pytest.mark.parametrize("value", ["V", "7"])
@pytest.mark.parametrize(
    ("source", "keys"),
    [
        (
            "inline int size() { static int n; if (!n) n = %s; return n; }\nvoid NAME() { kernel<int><<<size(), 1>>>(0); }",
            "",
        ),
        ('inline int size = printf("") + %s;\nvoid NAME() { kernel<int><<<size, 1>>>(0); }', ""),
        ("inline int size = %s;\nstatic __global__ void own() {}\nvoid NAME() { own<<<size, 1>>>(); }", ""),
        (
            "inline __device__ int size() { return %s; }\nstatic __global__ void own(int* p) { *p = size(); }\n"
            "void NAME() { own<<<1, 1>>>(0); }",
            ", rdc: true, cuda_flags: -G",
        ),
    ],
)
def test_variants_that_give_one_name_two_values_are_refused(project, source, keys, value):
    sweep(project, source % value, keys)
    said = project.ninja("obj/_checked/app.txt", status=None if value == "V" else 0)
    assert ("each define 'size" in said) is (value == "V")


@pytest.mark.slow
@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_variants_in_shared_libraries_may_differ_in_what_they_hide(project, visibility):
    source = 'inline int size = V;\n__attribute__((visibility("default"))) void NAME() { kernel<int><<<size, 1>>>(0); }'
    sweep(project, source, f", visibility: {visibility}", "shared_library")
    said = project.ninja("obj/_checked/app.txt", status=0 if visibility == "hidden" else None)
    assert ("each define 'size" in said) is (visibility == "default")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "is_refused"),
    [
        (
            "template <class T> __global__ void own(T* p) { *p = 1; }\n#if V > 1\n__global__ void more() {}\n#endif",
            False,
        ),
        ("template <class T> __global__ void __launch_bounds__(V * 32) own(T* p) { *p = 1; }", True),
        ("static __constant__ int scale; template <class T> __global__ void own(T* p) { *p = scale; }", True),
        (
            "inline __device__ int at(int n) { static const int all[] = {V, 5, 9}; return all[n]; }\n"
            "template <class T> static __global__ void own(T* p) { *p = at(*p); }",
            True,
        ),
    ],
)
def test_with_rdc_variants_share_only_a_kernel_that_is_the_same_in_all_that_it_uses(project, kernel, is_refused):
    sweep(project, kernel + "\nvoid NAME() { own<int><<<1, 1>>>(0); }", ", rdc: true")
    assert ("keeps only one" in project.ninja("obj/_checked/app.txt", status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize("is_resolved", [False, True])
def test_variants_whose_device_code_cannot_be_compared_need_device_links_of_their_own(project, is_resolved):
    source = "static __global__ void own(int* p) { *p = V; }\nvoid NAME() { own<<<1, 1>>>(0); }"
    sweep(project, source, f", lto: true, resolve_device_symbols: {is_resolved}")
    said = project.ninja("obj/_checked/app.txt", status=0 if is_resolved else None)
    assert ("cannot compare" in said) is not is_resolved
