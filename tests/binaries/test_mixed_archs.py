"""Sources with different archs that share a header each launch their own kernels, or the build says why they cannot."""

import random
import sys
from textwrap import dedent

import fake_runtimes
import pytest
from compilers import use
from machine import need
from planning import plan
from project import run

from buildpy.gpu.arch import differ_on_a_gpu, parse_arch
from buildpy.graph.actions import CheckLink, Isolate

HEADER = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #define cudaLaunchKernel hipLaunchKernel
    #define cudaGetSymbolAddress hipGetSymbolAddress
    #endif
    #include <cstdio>
    #define APART __attribute__((noinline))
    template <class T> __global__ void kernel(T* p) { *p = 1; }
    static __global__ void local(int* p) { *p = 2; }
    static __device__ int table[4];
    template <class T> APART void wrapper(T* p) { kernel<<<1, 1>>>(p); }
    static APART void helper() { local<<<1, 1>>>(nullptr); }
    static int beside_table;
    static APART int plain(int n) { beside_table = 7; return std::printf("%.*s", n, "") + beside_table; }
    struct Launcher {
        APART Launcher() { helper(); }
        APART void by_address() { cudaLaunchKernel((const void*)kernel<float>, 1, 1, nullptr, 0, nullptr); }
        APART void variable() { void* p; cudaGetSymbolAddress(&p, (const void*)table); }
    };
    struct Harmless { virtual int call() { return plain(0); } };
    APART inline int counted() { static int calls; wrapper<int>(nullptr); return ++calls; }
"""
USER = """
    #include "shared.h"
    void NAME(const void** vtable) {
        kernel<int><<<1, 1>>>(nullptr);
        Launcher launcher;
        launcher.by_address();
        launcher.variable();
        *vtable = *reinterpret_cast<const void**>(new Harmless);
        std::printf("call %d\\n", counted());
    }
"""
MAIN = """
    void first(const void**), second(const void**);
    template <class T> void wrapper(T*);
    int main() { const void *a, *b; first(&a); second(&b); wrapper<char>(nullptr); return a != b; }
"""
LAYOUTS = """
    defaults: {language: %(language)s}
    filters: [{match: "first.*", archs: [%(first)s]}, {match: "second.*", archs: [%(second)s]}, {match: "*.cpp", language: cxx}]
    templates: {program: {kind: executable, sources: [main.cpp, runtime.cpp]}}
    targets:
      "${{ source }}.${{ kind }}":
        matrix: {source: [first, second], kind: {static: {kind: static_library}, shared: {kind: shared_library}, objects: {kind: object_library}}}
        sources: "${{ source }}.cu"
        cuda_runtime: shared
      both: {kind: static_library, sources: [second.cu, first.cu]}
      forward: {extends: program, sources: [first.cu, second.cu]}
      backward: {extends: program, sources: [second.cu, first.cu], link_flags: -fuse-ld=gold}
      archive: {extends: program, deps: both}
      archives: {extends: program, deps: [second.static, first.static]}
      objects: {extends: program, deps: [second.objects, first.objects]}
      libraries: {extends: program, deps: [second.shared, first.shared]}
      beside_a_library: {extends: program, sources: second.cu, deps: first.shared}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "build_type"),
    [
        ("nvcc", "release"),
        ("nvcc", "debug"),
        ("nvcc 12", "release"),
        ("clang as nvcc", "release"),
        ("hipcc", "debug"),
        ("clang as hipcc", "release"),
    ],
)
def test_each_object_launches_its_own_code_and_statics_and_vtables_stay_one(project, compiler, build_type):
    arguments, language = use(project, compiler)
    first, second = ("80", "90") if language == "cuda" else ("gfx908", "gfx90a")
    files = {
        "buildpy.yaml": LAYOUTS % {"language": language, "first": first, "second": second},
        "shared.h": HEADER,
        "first.cu": USER.replace("NAME", "first"),
        "second.cu": USER.replace("NAME", "second") + "template void wrapper<char>(char*);\n",
        "main.cpp": MAIN,
        "runtime.cpp": fake_runtimes.CUDA if language == "cuda" else fake_runtimes.HIP,
    }
    project.write(files).build(*arguments, "--archs", f"{first},{second}", "--build-type", build_type)
    first, second = (f"{arch.removeprefix('gfx')} " for arch in (first, second))
    programs = sorted(path.name for path in project.out.glob("bin/*"))
    assert len(programs) == 7
    for name in programs:
        assert project.run(name) == f"{first * 5}call 1\n{second * 5}call 2\n{second}", name


KERNEL = "template <class T> __global__ void kernel(T* p) { *p = 1; }\n"
VIRTUAL = (
    KERNEL + "struct Op { virtual void run() { kernel<int><<<1, 1>>>(nullptr); } };\nOp* NAME() { return new Op; }"
)
CALLED = KERNEL + "template <class T> void fill(T* p) { kernel<<<1, 1>>>(p); }\ntemplate void fill(int*);\n"
PAIR = """
    filters: [{match: a.cu, archs: [90a]}, {match: b.cu, archs: [%s]}]
    targets:
      pair: {kind: static_library, sources: [a.cu, b.cu], rdc: %s}
      app: {kind: executable, sources: main.cpp, deps: pair}
"""


def pair(project, source, main, archs="80, 90", rdc=False):
    need("nvcc")
    sources = {f"{name}.cu": source.replace("NAME", name) for name in "ab"}
    project.write({"buildpy.yaml": PAIR % (archs, rdc), "main.cpp": main, **sources}).configure("--archs", "80,90")


@pytest.mark.slow
def test_a_shared_vtable_that_leads_to_a_kernel_is_refused_only_if_both_objects_are_linked(project):
    pair(project, VIRTUAL, "struct Op; Op *a(), *b();\nint main() { return !a(); }")
    project.rebuild()
    project.write({"main.cpp": "struct Op; Op *a(), *b();\nint main() { return a() == b(); }"})
    for _ in range(2):
        said = project.ninja(status=None)
        assert "cannot link 'app': 'vtable for Op' leads to a kernel, and a.cu (90a) and b.cu (80, 90)" in said
        assert "hint: give both sources the same archs" in said


@pytest.mark.slow
def test_the_data_of_sanitizers_leads_to_no_kernel(project):
    error = "#include <exception>\nstruct Error : std::exception { const char* what() const noexcept { return 0; } };\n"
    source = error + KERNEL + "void NAME(int* p) { if (!p) throw Error(); kernel<<<1, 1>>>(p); }"
    pair(project, source, "void a(int*), b(int*);\nint main(int n, char**) { if (n > 1) a(&n), b(&n); }")
    flags = "[-fsanitize=address, -fsanitize=undefined]"
    project.write(f"defaults: {{host_flags: {flags}, link_flags: {flags}}}\n" + dedent(PAIR % ("80", False)))
    assert "CHECK app" in project.rebuild()


@pytest.mark.slow
def test_a_call_that_could_go_to_either_object_is_refused(project):
    pair(project, CALLED, "template <class T> void fill(T*);\nint main() { fill<int>(nullptr); }")
    assert "main.cpp calls 'void fill<int>(int*)', which a.cu (90a) and b.cu (80, 90)" in project.ninja(status=None)


@pytest.mark.slow
def test_an_object_with_no_machine_code_is_refused_and_the_hint_mends_it(project):
    need("hipcc")
    recipe = "targets: {k: {kind: shared_library, sources: [a.hip, {files: b.hip, archs: gfx90a}], %s: -flto}}"
    project.write(recipe % "hip_flags").write({"a.hip": "", "b.hip": ""}).configure("--archs", "gfx908,gfx90a")
    assert "move -flto to its host_flags" in project.ninja(status=None)
    project.write(recipe % "host_flags").rebuild()


@pytest.mark.slow
def test_with_rdc_a_shared_kernel_is_refused_if_one_gpu_could_run_either(project):
    source, main = KERNEL + "void NAME() { kernel<int><<<1, 1>>>(nullptr); }", "void a();\nint main() { a(); }"
    pair(project, source, main, rdc=True)
    said = project.ninja(status=None)
    assert "a.cu (90a) and b.cu (80, 90) each hold the kernel 'void kernel<int>(int*)'" in said and "rdc off" in said
    pair(project, source, main, archs="80", rdc=True)
    project.rebuild()


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("90a", "80,90", True),
        ("90a", "80", False),
        ("90a", "80+ptx", True),
        ("86", "80", True),
        ("80,90", "90", False),
        ("gfx908", "gfx90a", False),
        ("gfx1100", "gfx11-generic", True),
    ],
)
def test_which_lists_of_archs_differ_on_one_gpu(first, second, differ):
    first, second = ([parse_arch(word) for word in text.split(",")] for text in (first, second))
    assert differ_on_a_gpu(first, second) == differ_on_a_gpu(second, first) == differ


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


@pytest.mark.slow
def test_a_weak_launcher_that_both_objects_define_is_refused(project):
    source = KERNEL + "[[gnu::weak]] void go(int* p) { kernel<<<1, 1>>>(p); }\nvoid NAME() { go(0); }"
    pair(project, source, "void a(), b();\nint main() { a(); b(); }")
    assert "'go(int*)' leads to a kernel" in project.ninja(status=None)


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


def test_a_link_whose_objects_have_the_same_archs_gets_no_step():
    recipe = """
        targets:
          alike: {kind: executable, sources: [a.cu, b.cu, main.cpp]}
          hopper: {kind: executable, sources: c.cu, archs: [90a]}
          mixed: {kind: executable, sources: [d.cu, {files: e.cu, archs: [90a]}, main.cpp], deps: hopper}
    """
    steps = plan(recipe, ["a.cu", "b.cu", "c.cu", "d.cu", "e.cu", "main.cpp"], archs="80,90").graph.steps.values()
    assert [step.title for step in steps if isinstance(step, Isolate | CheckLink)] == ["d.cu", "e.cu", "mixed"]


@pytest.mark.slow
def test_an_object_with_more_sections_than_the_header_can_count(project):
    need("nvcc")
    filler = 'asm(".macro filler\\n.section .filler.\\\\@\\n.endm\\n.rept 66000\\nfiller\\n.endr\\n.text");\n'
    source = f"#ifndef __CUDA_ARCH__\n{filler}#endif\n" + CALLED.replace(
        "void fill(T", "__attribute__((noinline)) void fill(T"
    )
    files = {f"{name}.cu": source + f"void {name}() {{ fill<int>(nullptr); }}" for name in "ab"}
    files |= {"main.cpp": fake_runtimes.CUDA + "void a(), b();\nint main() { a(); b(); }"}
    project.write(PAIR % ("80", False)).write(files).build("--archs", "80,90")
    assert project.run("app") == "90 80 "


ON_A_GPU = """
    template <class T> __global__ void kernel(T* p) {
    #ifdef __CUDA_ARCH_FEAT_SM90_ALL
        *p = 1;
    #else
        *p = 2;
    #endif
    }
    template <class T> __attribute__((noinline)) void wrapper(T* p) { kernel<<<1, 1>>>(p); }
    void NAME(int* p) { kernel<<<1, 1>>>(p); wrapper(p + 1); }
"""
REPORT = """
    #include <cstdio>
    #include <cuda_runtime.h>
    void hopper(int*);
    int main() {
        int* p;
        cudaMallocManaged(&p, 8);
        hopper(p);
        cudaDeviceSynchronize();
        std::printf("%d %d %s", p[0], p[1], cudaGetErrorName(cudaGetLastError()));
    }
"""


@pytest.mark.parametrize(
    ("order", "other", "keys"),
    [
        ("hopper.cu, other.cu", "80, 90", ""),
        ("other.cu, hopper.cu", "80, 90", ""),
        ("other.cu, hopper.cu", "80", ""),
        ("other.cu, hopper.cu", "80", "cuda_flags: -static-global-template-stub=false"),
        ("other.cu, hopper.cu", "80, 90", "cuda_flags: -static-global-template-stub=false"),
        ("other.cu, hopper.cu", "80", "rdc: true"),
        ("other.cu, hopper.cu", "80, 90", "rdc: true"),
    ],
)
def test_the_hopper_source_runs_its_own_kernel_on_a_gpu(project, order, other, keys):
    need("nvcc"), need("gpu")
    recipe = f"""
        filters: [{{match: hopper.cu, archs: [90a]}}, {{match: other.cu, archs: [{other}]}}]
        targets: {{app: {{kind: executable, sources: [{order}, main.cpp], deps: "cuda::runtime", {keys}}}}}
    """
    sources = {f"{name}.cu": ON_A_GPU.replace("NAME", name) for name in ("hopper", "other")}
    project.write({"buildpy.yaml": recipe, "main.cpp": REPORT, **sources}).configure("--archs", "80,90")
    if (other, keys) == ("80, 90", "rdc: true"):
        assert "other.cu (80, 90) and hopper.cu (90a) each hold the kernel" in project.ninja(status=None)
    else:
        project.rebuild()
        assert project.run("app") == "1 1 cudaSuccess"


GEMM = """
    #include <cutlass/epilogue/collective/collective_builder.hpp>
    #include <cutlass/gemm/collective/collective_builder.hpp>
    #include <cutlass/gemm/device/gemm_universal_adapter.h>
    #include <cutlass/gemm/kernel/gemm_universal.hpp>
    using namespace cute;
    namespace epilogue = cutlass::epilogue::collective;
    namespace cg = cutlass::gemm;
    using Rows = cutlass::layout::RowMajor;
    using Block = Shape<_64, _64, _64>;
    using One = Shape<_1, _1, _1>;
    using Store = epilogue::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Block, One,
        epilogue::EpilogueTileAuto, float, float, float, Rows, 4, float, Rows, 4, epilogue::EpilogueScheduleAuto>::CollectiveOp;
    using Loop = cg::collective::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, half_t, Rows, 8,
        half_t, cutlass::layout::ColumnMajor, 8, float, Block, One, cg::collective::StageCount<2>,
        cg::KernelTmaWarpSpecialized>::CollectiveOp;
    using Gemm = cg::device::GemmUniversalAdapter<cg::kernel::GemmUniversal<Shape<int, int, int, int>, Loop, Store>>;
    float NAME() {
        half_t* ones;
        float* sums;
        cudaMallocManaged(&ones, 64 * 64 * sizeof *ones);
        cudaMallocManaged(&sums, 64 * 64 * sizeof *sums);
        for (int i = 0; i < 64 * 64; i++) ones[i] = half_t(1), sums[i] = 0;
        auto stride = make_stride(int64_t{64}, _1{}, int64_t{0});
        Gemm{}.run({cg::GemmUniversalMode::kGemm, {64, 64, 64, 1}, {ones, stride, ones, stride}, {{1, 0}, sums, stride, sums, stride}});
        return cudaDeviceSynchronize() == cudaSuccess ? sums[0] : -1;
    }
"""


def test_a_cutlass_gemm_that_is_also_compiled_for_other_archs_is_right_on_a_gpu(project):
    need("nvcc"), need("gpu"), need("cutlass")
    recipe = """
        targets:
          cutlass: {kind: external, find: [{python_package: cutlass_library, public: {system_include_dirs: source/include}}]}
          app:
            kind: executable
            sources: [other.cu, {files: hopper.cu, archs: [90a]}, main.cpp]
            deps: cutlass
            std: c++17
            cuda_flags: --expt-relaxed-constexpr
            host_flags: -fno-inline
    """
    sources = {f"{name}.cu": GEMM.replace("NAME", name) for name in ("hopper", "other")}
    main = '#include <cstdio>\nfloat hopper();\nint main() { std::printf("sum %g", hopper()); }'
    project.write({"buildpy.yaml": recipe, "main.cpp": main, **sources}).build("--archs", "80,90")
    assert project.run("app") == "sum 64"
    # Linked as they come from the compiler, the same objects give a wrong sum.
    link = project.commands("app").splitlines()[-1].replace("obj/_own/", "obj/")
    assert "sum 64" not in run("sh", "-c", f"{link} && bin/app || true", cwd=project.out)
