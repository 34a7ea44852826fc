"""`buildpy kernels` gives the compilers' own figures, shows what changed, and works as a gate."""

import json
import random
import re

import kernel_oracles as oracles
import pytest
from compilers import use
from kernel_oracles import figures
from machine import need

from buildpy.gpu import occupancy
from buildpy.gpu.arch import parse_arch
from buildpy.kernels import names

KERNELS = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #define __syncthreads __builtin_amdgcn_s_barrier
    #endif
    #ifndef N
    #define N 4
    #endif
    template <class T, int Size> __global__ void __launch_bounds__(1024) mix(T* p, int n) {
        T a[Size];
        __shared__ T row[100];
    #pragma unroll
        for (int i = 0; i < Size; i++) a[i] = p[i * n + threadIdx.x];
        for (int k = 0; k < n; k++) {
            row[threadIdx.x] = a[0];
            __syncthreads();
    #pragma unroll
            for (int i = 0; i < Size; i++) a[i] = a[i] * a[(i + 3) % Size] + row[k];
        }
    #pragma unroll
        for (int i = 0; i < Size; i++) p[i * n] = a[i];
    }
    template __global__ void mix<double, 80>(double*, int);
    __global__ void __launch_bounds__(1024) tuned(float* p, int n) {
        float a[N];
    #pragma unroll
        for (int i = 0; i < N; i++) a[i] = p[i * n];
        for (int k = 0; k < n; k++)
    #pragma unroll
            for (int i = 0; i < N; i++) a[i] = a[i] * a[(i + 3) % N] + p[k];
    #pragma unroll
        for (int i = 0; i < N; i++) p[i * n] = a[i];
    }
    __global__ void indexed(float* p, int n) { float a[50]; for (int i = 0; i < n; i++) a[i] = p[i]; *p = a[n / 2]; }
"""
SMALL = "__global__ void %s(float* p) { *p *= %s; }\n"
TUNED = KERNELS.replace("template __global__ void mix<double, 80>(double*, int);", "")
LIBRARY = "targets: {k: {kind: static_library, sources: '*.cu', %s}}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "keys"),
    [
        ("nvcc", "cuda_flags: [-Xptxas=-v, -Xfatbin=-compress-all]"),
        ("nvcc 12", "cuda_flags: [-Xptxas=-v, -Xfatbin=-compress-all]"),
        ("clang as nvcc", "cuda_flags: [-Xcuda-ptxas, -v]"),
    ],
)
def test_the_figures_are_those_of_ptxas_from_the_object_and_from_the_device_side_alone(project, compiler, keys):
    project.write({"k.cu": KERNELS}).write(LIBRARY % keys).configure(*use(project, compiler)[0], "--archs", "80,90a")
    alone = figures(project, "../k.cu")
    assert not list(project.out.rglob("*.o"))
    expected = oracles.of_ptxas(project.ninja("-j1"))
    assert len(expected) == 6 and oracles.as_ptxas_says(figures(project)) == oracles.as_ptxas_says(alone) == expected
    assert alone[0]["name"] == "mix<double, 80>" and alone[0]["spill_bytes"] and alone[0]["shared_bytes"] == 800


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "flags"), [("hipcc", ""), ("clang as hipcc", "--offload-compress")])
def test_the_figures_are_those_of_clangs_remarks(project, compiler, flags):
    keys = f"language: hip, hip_flags: [-Rpass-analysis=kernel-resource-usage, {flags}]"
    project.write({"k.cu": KERNELS}).write(LIBRARY % keys).configure(*use(project, compiler)[0])
    alone, expected = figures(project, "k.cu"), oracles.of_clang(project.ninja())
    assert len(expected) == 3 and oracles.as_clang_says(figures(project)) == oracles.as_clang_says(alone) == expected
    assert project.buildpy("kernels").split()[:7] == ["kernel", "arch", "VGPRs", "SGPRs", "spills", "scratch", "LDS"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "keys"),
    [
        ("nvcc", "rdc: true"),
        ("nvcc", "lto: true"),
        ("nvcc", "unity: 4"),
        ("clang as nvcc", "rdc: true"),
        ("hipcc", "rdc: true"),
    ],
)
def test_each_kernel_has_its_own_source_with_a_device_link_or_a_batch(project, compiler, keys):
    arguments, language = use(project, compiler)
    start = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
    private = "static " + SMALL % ("hidden", 2) + "void go() { hidden<<<1, 1>>>(0); }\nint main() {}"
    used = "void use() { mix<double, 80><<<1, 1>>>(0, 0), tuned<<<1, 1>>>(0, 0); %s }"
    used %= "indexed<<<1, 1>>>(0, 0);" if "lto" in keys else ""  # there it would have no code at all
    project.write({"k.cu": KERNELS + used, "main.cu": start + private}).write(f"""
        defaults: {{language: {language}, {keys}}}
        targets:
          k: {{kind: static_library, sources: [k.cu, main.cu], whole_archive: true}}
          app: {{kind: executable, sources: empty.cu, deps: k}}
    """).write({"empty.cu": ""}).configure(*arguments)
    found = figures(project, "app")
    expected = {"mix<double, 80>": "k.cu", "tuned": "k.cu", "indexed": "k.cu", "hidden": "main.cu"}
    assert {each["name"]: each["source"] for each in found} == expected and len(found) == 4
    assert found[0]["spill_bytes"] and found[0]["shared_bytes"] == 800
    assert [each["name"] for each in figures(project, "main.cu")] == ["hidden"]
    assert re.search("FMUL|FADD|v_add_f32|v_mul_f32", project.buildpy("asm", "main.cu", "--kernel", "hidden"))


@pytest.mark.slow
def test_an_edit_shows_as_a_change_and_fails_both_gates(project):
    need("nvcc")
    project.write({"k.cu": '#include "size.h"\n' + TUNED, "size.h": "", ".gitignore": "*.json"}).write(LIBRARY % "")
    project.commit().build("--archs", "80")
    project.write({"size.h": "#define N 100"})
    for _ in range(2):  # the object that was built before is the baseline
        assert re.search(r"^tuned +80 +64 \(\+\d+\) +\d+ B \(new\)", project.buildpy("kernels", "k.cu"), re.M)
    assert "tuned (k.cu, 80) in k spills" in project.buildpy("kernels", "--since", "HEAD", status=1)
    project.buildpy("kernels", "-o", "large.json")
    project.write({"size.h": ""})
    assert re.search(r"^tuned +80 +\d+ \(-\d+\) +0 \(-", project.buildpy("kernels", "--compare", "large.json"), re.M)
    project.buildpy("kernels", "--since", "HEAD", "-o", "small.json")
    baseline = (project.root / "small.json").read_text()
    project.write({"size.h": "#define N 36\n#undef __launch_bounds__\n#define __launch_bounds__(n)"})
    said = project.buildpy("kernels", "--compare", "small.json", "-o", "small.json", status=1)
    assert "of its warps fit on a multiprocessor, where 64 did" in said
    assert " spills " not in said.split("error")[1]
    assert (project.root / "small.json").read_text() == baseline
    keys = ("name", "symbol", "source", "arch", "registers", "spill_bytes", "stack_bytes", "shared_bytes", "code_bytes")
    least = [{key: each[key] for key in keys} for each in json.loads(baseline)["kernels"]]
    project.write({"least.json": json.dumps({"format": 1, "kernels": least}), "none.json": '{"kernels": []}'})
    assert "warps fit" in project.buildpy("kernels", "--compare", "least.json", status=1)
    assert "nothing could be compared" in project.buildpy("kernels", "--compare", "none.json", status=1)


@pytest.mark.slow
def test_a_file_is_shown_for_each_way_that_it_is_compiled_with_its_generated_headers_and_real_list_of_archs(project):
    need("nvcc")
    code = """
        #include "made.h"
        template <int... Archs> __global__ void listed(int* p) { __shared__ int row[SIZE * MADE]; *p = row[*p] = row[1]; }
        template __global__ void listed<__CUDA_ARCH_LIST__>(int*);
    """
    project.write({"src/k.cu": code}).write("""
        targets:
          made: {kind: command, at: build, run: [sh, -c, "echo '#define MADE 2' > ${{ gen_dir }}/made.h"], outputs: made.h}
          "k${{ size }}": {kind: object_library, matrix: {size: [8, 16]}, sources: src/k.cu, deps: made, defines: {SIZE: "${{ size }}"}}
    """).configure("--archs", "80,90a")
    found = [(each["name"], each["targets"], each["shared_bytes"]) for each in figures(project, "k.cu", "--arch", "90")]
    assert sorted(found) == [("listed<800, 900>", ["k16"], 128), ("listed<800, 900>", ["k8"], 64)]
    assert len(figures(project, "k.cu", "k8", "--kernel", "list*")) == 2
    assert len(project.buildpy("build", "src/k.cu").split("NVCC")) == 3
    table = project.buildpy("kernels", "src/k.cu")
    assert "target" in table and "(" not in table


def test_each_mistake_gets_its_cause(project):
    need("nvcc")
    project.write({"none.cu": "", "bad.cu": "oops", "host.cpp": "", "k.cuh": "", "k.cu": SMALL % ("scale", 2)})
    project.write("targets: {k: {kind: static_library, sources: ['*.cu', host.cpp]}}").configure("--archs", "80")
    for args, cause in {
        ("none.cu",): "there is no kernel in none.cu",
        ("host.cpp",): "is not compiled for a GPU",
        ("k.cuh",): "no target that is built compiles k.cuh",
        ("kk.cu",): "there is no source kk.cu",
        ("k.cu", "--arch", "90a"): "k.cu is not built for arch 90a",
        ("k.cu", "--kernel", "gemm"): "no kernel fits gemm",
        ("--compare", "k.cu"): "cannot read k.cu",
    }.items():
        assert cause in project.buildpy("kernels", *args, status=2)
    assert "bad.cu does not compile for 80" in project.buildpy("kernels", "bad.cu", status=1)


@pytest.mark.parametrize("seed", range(20))
def test_long_names_become_short_and_stay_apart(seed):
    pick = random.Random(seed)

    def make(depth):
        if not depth or pick.random() < 0.2:
            return pick.choice(["{}", "float", "a::half", "b::half", "(a::Kind)2", "void (*)(int, char)"])
        return f"lib::detail::Part{depth}<{', '.join(make(depth - 1) for _ in range(pick.randint(2, 4)))} >"

    form = f"lib::launch<lib::Gemm<{make(5)}, {make(5)}, {{}}> >"
    values = [[pick.choice([64, 128]) for _ in range(form.count("{}"))] for _ in range(12)]
    full = {form.format(*each) for each in values} | {form.format(*values[0]).replace("a::half", "b::half")}
    short = names.shortened(full)
    assert len(set(short.values())) == len(full) and max(map(len, short.values())) < 200


def test_a_short_name_holds_what_differs_and_an_overload_keeps_its_parameters():
    filler = "detail::Policy<" + "cute::Layout<int, long>, " * 9 + "void>"
    full = [f"ns::run<ns::Gemm<{filler}, ns::Tile<{m}, 64>, {t}> >" for m in (64, 128) for t in ("float", "ns::half")]
    assert names.shortened(full)[full[-1]] == "run<Gemm<…, Tile<128, 64>, half>>"
    symbols = ["_Z1fPi", "_Z1fPf", "_Z1gILi2EEvPf", "plain"]
    assert list(names.of_symbols(symbols).values()) == ["f(int*)", "f(float*)", "g<2>", "plain"]


@pytest.mark.parametrize(
    ("arch", "registers", "shared", "threads", "warps"),
    [
        ("90a", 168, 0, 384, 12),
        ("80", 32, 0, 1024, 64),
        ("86", 32, 0, 1024, 48),
        ("80", 32, 48 << 10, 1024, 24),
        ("gfx90a", 129, 0, 768, 12),
    ],
)
def test_registers_and_shared_memory_limit_the_threads(arch, registers, shared, threads, warps):
    lanes = occupancy.usual_lanes(arch := parse_arch(arch))
    assert occupancy.largest_block(arch, registers, lanes) == threads
    assert occupancy.warps(arch, registers, shared, lanes, 0) == warps


def test_the_figures_are_those_that_the_driver_gives_on_a_gpu(project):
    need("nvcc"), need("gpu")
    main = """
        #include <cstdio>
        int main() {
            cudaFuncAttributes a;
            cudaFuncGetAttributes(&a, tuned);
            std::printf("%d %d %zu", a.numRegs, a.maxThreadsPerBlock, a.localSizeBytes);
        }
    """
    project.write({"k.cu": TUNED.replace("__launch_bounds__(1024)", "") + main}).write("""
        targets:
          "k${{ n }}": {kind: executable, matrix: {n: [4, 50, 65, 72, 80, 100, 130, 300]}, sources: k.cu, defines: {N: "${{ n }}"}}
    """).build("--archs", "native")
    found = figures(project, "--kernel", "tuned")
    assert len(found) == 8
    for each in found:
        assert project.run(*each["targets"]) == f"{each['registers']} {each['threads']} {each['stack_bytes']}"


@pytest.mark.slow
def test_the_old_side_reads_no_file_of_today_and_a_renamed_target_keeps_its_own_past(project):
    need("nvcc")
    recipe = f"""
        defaults: {{include_dirs: "{project.root}/inc"}}
        targets:
          large: {{kind: object_library, sources: k.cu, defines: {{LARGE: 1}}}}
          small: {{kind: object_library, sources: k.cu}}
    """
    size = "#ifdef LARGE\n#define N 100\n#else\n#define N %d\n#endif"
    project.write({"k.cu": '#include "n.h"\n' + TUNED, "inc/n.h": size % 4}).write(recipe).commit()
    project.configure("--archs", "80")
    project.write({"inc/n.h": size % 90}).write(recipe.replace("small:", "renamed:"))
    assert "in renamed spills" in project.buildpy("kernels", "--since", "HEAD", status=1)
