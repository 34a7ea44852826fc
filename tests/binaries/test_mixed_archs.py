"""Sources with different archs that share a header each launch their own kernels, or the build says why they cannot."""

from textwrap import dedent

import fake_runtimes
import pytest
from compilers import use
from kernel_sources import KERNEL, VIRTUAL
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


@pytest.mark.slow
def test_a_weak_launcher_that_both_objects_define_is_refused(project):
    source = KERNEL + "[[gnu::weak]] void go(int* p) { kernel<<<1, 1>>>(p); }\nvoid NAME() { go(0); }"
    pair(project, source, "void a(), b();\nint main() { a(); b(); }")
    assert "'go(int*)' leads to a kernel" in project.ninja(status=None)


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
