"""Checks of headers, files of device code, and installing into other folders and under other names."""

import shutil

import pytest
from machine import need
from planning import plan, refusal
from project import MAIN, cuda_archs, hip_archs, run
from verdicts import ctest_verdicts, verdicts

HEADERS = """
targets:
  base: {kind: header_library, public: {include_dirs: base, defines: FROM_BASE}}
  lib:
    kind: static_library
    sources: lib.cpp
    cxx_flags: -DPRIVATE
    public: {include_dirs: include, deps: [base, config], host_flags: -Werror}
    check_headers: ["include/**/*.h", "${{ build_dir }}/gen/config/*.h"]
    exclude: include/part.h
  config: {kind: command, run: [sh, -c, 'echo "int c();" > "$0"', "${{ outputs }}"], outputs: config.h}
"""


@pytest.mark.slow
def test_each_header_must_compile_by_itself_as_a_user_would_compile_it(project):
    project.write(HEADERS).write({"lib.cpp": "", "base/b.h": "#include <vector>\n", "include/part.h": "}"})
    good = '#pragma once\n#include "b.h"\n#include "config.h"\nstd::vector<int> f(int = FROM_BASE);\n'
    project.write({"include/a.h": good, "include/sub/a.h": "#pragma once\n"}).configure()
    assert verdicts(project, "--no-build") == {"lib.headers": "failed"}
    assert project.ninja("tests").count("CXX") == 3 and "no work" in project.ninja("tests")
    assert project.compiled() == ["lib.cpp"]
    assert verdicts(project, status=0) == {"lib.headers": "passed"} == ctest_verdicts(project, 0)
    assert "in lib.headers (buildpy.yaml:3) it is compiled as cxx" in project.buildpy("explain", "include/sub/a.h")

    project.commit().write({"base/b.h": ""})
    assert project.buildpy("affected", "--since", "HEAD").split() == ["lib.headers"]
    assert "include/a.h:4" in project.buildpy("test", status=1)
    assert ctest_verdicts(project) == {"lib.headers": "failed"}
    project.write({"base/b.h": "#include <vector>\n", "include/new.h": "int x = PRIVATE;\n"})
    assert project.rebuild() == [] and "include/new.h:1" in project.ninja("check", status=1)


def test_a_header_is_checked_in_its_own_language_and_for_its_own_archs():
    recipe = """
        filters: {match: "*_sm{arch}*"}
        targets:
          c: {kind: static_library, sources: c.c, check_headers: [a.h, b.hpp]}
          gpu: {kind: header_library, check_headers: ["*.cuh", {files: a.h, language: hip}]}
        """
    planned = plan(recipe, ["c.c", "a.h", "b.hpp", "k.cuh", "k_sm90.cuh"], archs="80,gfx90a")
    found = {name: [(each.path, each.language) for each in planned.targets[name].sources] for name in planned.targets}
    assert found["c.headers"] == [("a.h", "c"), ("b.hpp", "cxx")]
    assert found["gpu.headers"] == [("k.cuh", "cuda"), ("a.h", "hip")]


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "archs", "language"), [("nvcc", "80", "cuda"), ("hipcc", "gfx90a", "hip")])
def test_a_gpu_header_is_checked_with_no_gpu(project, tool, archs, language):
    need(tool)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.write(f"targets: {{k: {{kind: header_library, check_headers: {{files: k.h, language: {language}}}}}}}")
    runtime = f"#include <{'hip/' * (language == 'hip')}{language}_runtime.h>\n"
    project.write({"k.h": f"#pragma once\n{runtime}__global__ void k() {{}}\n"}).configure("--archs", archs)
    assert "1 passed" in project.ninja("check")
    assert "k.h" in project.write({"k.h": "__device__ void k(Missing);\n"}).ninja("tests", status=None)


KERNEL = '#include "n.h"\nextern "C" __global__ void __raygen__k(int* p) { *p = N; }\n'
LOADER = """
#include <cuda_runtime.h>
#include "load_embed.h"
int main() {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    int* value;
    void* args[] = {&value};
    return cudaMallocManaged(&value, 4) || cudaLibraryLoadData(&library, k_fatbin, 0, 0, 0, 0, 0, 0)
        || cudaLibraryGetKernel(&kernel, library, "__raygen__k")
        || cudaLaunchKernel((void*)kernel, 1, 1, args, 0, 0) || cudaDeviceSynchronize() || *value != 7;
}
"""
FORMATS = """
targets:
  fat: {kind: device_binary, sources: k.cu, format: fatbin, install: {to: share/kernels}}
  rays: {kind: device_binary, sources: k.cu, format: optix_ir}
"""


@pytest.mark.slow
def test_a_fatbin_holds_every_arch_and_optix_ir_is_for_the_lowest(project, tmp_path):
    need("nvcc")
    project.write(FORMATS).write({"k.cu": KERNEL, "n.h": "#define N 7\n"}).build("--archs", "80,90+ptx")
    assert cuda_archs(project.out / "gen/fat/k.fatbin") == ({"80", "90"}, {"90"})
    assert "planned archs: 2 of 2" in project.buildpy("build", "--verify")
    rays = project.plan()["targets"]["rays"]
    assert rays["outputs"] == ["gen/rays/k.optixir"] and rays["sources"][0]["archs"] == ["80-virtual"]
    before = (project.out / "gen/rays/k.optixir").read_bytes()
    assert before.startswith(b"\xedCN\x7f")  # NVVM's container
    assert len(project.write({"n.h": "#define N 8\n"}).rebuild()) >= 2
    assert (project.out / "gen/rays/k.optixir").read_bytes() != before
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert installed(tmp_path / "prefix") == ["share/kernels/k.fatbin"]


def test_a_fatbin_loads_on_a_gpu(project):
    need("gpu")
    project.write({"k.cu": KERNEL, "n.h": "#define N 7\n", "load.cpp": LOADER})
    project.write(FORMATS + '  load: {kind: test, sources: load.cpp, deps: [fat, "cuda::runtime"]}\n')
    project.configure("--archs", "80,90")
    assert "1 passed" in project.buildpy("test")


@pytest.mark.slow
def test_a_hip_fatbin_is_a_bundle_of_every_arch(project):
    need("hipcc")
    project.write("targets: {fat: {kind: device_binary, sources: k.hip, format: fatbin}}")
    project.write({"k.hip": f"#include <hip/hip_runtime.h>\n{KERNEL}", "n.h": "#define N 7\n"})
    project.build("--archs", "gfx908,gfx90a")
    assert hip_archs(project.out / "gen/fat/k.fatbin") == {"gfx908", "gfx90a"}


def installed(prefix):
    return sorted(str(path.relative_to(prefix)) for path in prefix.rglob("*") if not path.is_dir())


ANYWHERE = """
project: {name: demo}
filters: {match: "*_{dtype}*"}
targets:
  core: {kind: shared_library, sources: core.c}
  plugin: {kind: shared_library, sources: plugin.c, version: 1.0, deps: core, install: {to: share/plugins/}}
  helper: {kind: executable, sources: app.c, deps: plugin, install: {to: libexec/demo}}
  app: {kind: executable, sources: app.c, deps: plugin, install: true}
  table: {kind: command, run: [touch, "${{ outputs }}"], outputs: [t/a.csv, b.h], install: {to: ., component: data}}
  tables: {kind: files, sources: ["data/**", tool.sh], exclude: "data/*.bak", install: {component: data}}
  license: {kind: files, sources: LICENSE, install: {to: share/doc, component: data}}
"""


@pytest.mark.slow
def test_programs_libraries_and_files_are_installed_anywhere(project, tmp_path):
    project.write(
        {"core.c": "int core(void) { return 4; }", "plugin.c": "int core(void); int f(void) { return core(); }"}
    )
    project.write({"app.c": "int f(void); int main(void) { return f(); }"}).write(ANYWHERE)
    project.write(dict.fromkeys(["data/a/x.c", "data/k_fp8.bin", "data/x.bak", "tool.sh", "LICENSE"], ""))
    (project.root / "tool.sh").chmod(0o755)
    project.commit().configure("--dtypes", "fp16")
    project.buildpy("install", "--prefix", tmp_path / "data", "--component", "data")
    expected = ["b.h", "share/demo/a/x.c", "share/demo/tool.sh", "share/doc/LICENSE", "t/a.csv"]
    assert installed(tmp_path / "data") == expected and (tmp_path / "data/share/demo/tool.sh").stat().st_mode & 0o100
    said = project.buildpy("explain", "tables")
    assert "is installed into share/demo" in said and "k_fp8.bin is dropped" in said
    assert project.write({"LICENSE": "x"}).buildpy("affected", "--since", "HEAD").split() == ["license"]

    project.buildpy("install", "--prefix", tmp_path / "prefix")
    project.run("helper", status=4)
    shutil.rmtree(project.root)
    moved = (tmp_path / "prefix").rename(tmp_path / "moved")
    assert (moved / "share/plugins/libplugin.so.1").is_symlink() and not (moved / "lib/libplugin.so").exists()
    run(moved / "libexec/demo/helper", status=4)
    run(moved / "bin/app", status=4)


NAMED = """
project: {name: NvidiaCutlass, version: 4.2.1, package: {namespace: "nvidia::cutlass::", compatibility: %s}}
targets:
  cutlass: {kind: header_library, public: {include_dirs: include}, install: {to: include/v4}}
  util: {kind: static_library, sources: util.c, export_name: tools::util, public: {deps: cutlass}, install: {to: lib/x}}
"""
USER = """
cmake_minimum_required(VERSION 3.19)
project(user C)
foreach(version 3.9 4 4.1 4.2 4.2.1 4.2.2 5)
  unset(NvidiaCutlass_DIR CACHE)
  find_package(NvidiaCutlass ${version} QUIET)
  if(NvidiaCutlass_FOUND)
    string(APPEND met " ${version}")
  endif()
endforeach()
message("met${met}.")
add_executable(user user.c)
target_link_libraries(user nvidia::cutlass::tools::util)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compatibility", "met"),
    [
        ("any_newer", "3.9 4 4.1 4.2 4.2.1"),
        ("same_major", "4 4.1 4.2 4.2.1"),
        ("same_minor", "4.2 4.2.1"),
        ("exact", "4.2.1"),
    ],
)
def test_cmake_finds_the_package_under_the_names_that_its_users_type(project, tmp_path, compatibility, met):
    project.write(NAMED % compatibility).write({"include/c.h": "int f(void);", "util.c": "int f(void) { return 5; }"})
    project.write({"user/CMakeLists.txt": USER, "user/user.c": '#include "c.h"\nint main(void) { return f(); }'})
    project.configure()
    project.buildpy("install", "--prefix", tmp_path / "p")
    assert {"include/v4/c.h", "lib/x/libutil.a"} < set(installed(tmp_path / "p"))
    said = run(
        need("cmake"), project.root / "user", "-GNinja", "-B", tmp_path / "u", f"-DCMAKE_PREFIX_PATH={tmp_path}/p"
    )
    assert f"met {met}." in said
    run("ninja", cwd=tmp_path / "u")
    run(tmp_path / "u/user", status=5)


def test_two_targets_cannot_have_one_name_in_the_package(project):
    project.write({"m.c": MAIN}).write("""
        targets:
          a: {kind: header_library, install: true}
          b: {kind: header_library, install: true, export_name: a}
        """)
    assert "buildpy.yaml:3:57: error: " in project.configure(status=2)


def test_installed_files_cannot_hide_one_another():
    assert "under one name" in refusal("targets: {f: {kind: files, sources: [a/x, b/x]}}", ["a/x", "b/x"]).cause
