"""Builds for aarch64, whose programs run under QEMU."""

import os

import pytest
from machine import need
from project import MAIN, Project, cuda_archs, run

CPU = '#ifdef __aarch64__\n#define CPU "arm"\n#else\n#define CPU "x86"\n#endif\n'
GENERATED = """
    defaults: {c_flags: {when: target_cpu == 'aarch64', then: -march=armv8.2-a}}
    options: {mark: {type: int, default: 1}}
    targets:
      first: {kind: command, run: [sh, -c, 'echo "#define FIRST ${{ mark }}" > $0', "${{ outputs }}"], outputs: first.h}
      parts.cpu: {kind: static_library, sources: cpu.c, deps: first, embed: blob.bin}
      maker: {kind: executable, sources: maker.cpp, deps: parts}
      table: {kind: command, run: [maker, "${{ outputs }}"], outputs: table.h, deps: maker}
      both: {kind: test, sources: check.c, deps: [table, parts]}
      other: {kind: static_library, sources: cpu.c, deps: [first, absent], when: target_cpu != 'aarch64'}
      absent: {kind: external, find: {pkg_config: no-such-package}}
"""
FILES = {
    "cpu.c": f'#include "first.h"\n{CPU}const char* cpu(void) {{ return CPU; }}\nint first(void) {{ return FIRST; }}\n',
    "blob.bin": "",
    "maker.cpp": r"""
        #include <fstream>
        extern "C" { const char* cpu(); int first(); }
        int main(int, char** v) { std::ofstream(v[1]) << "#define MADE \"" << cpu() << first() << "\"\n"; }
    """,
    "check.c": '#include <stdio.h>\n#include "table.h"\nconst char* cpu(void);\nint main(void) { printf("%s %s", MADE, cpu()); }',
}


def cross():
    return ["--cxx", need("aarch64-linux-gnu-g++"), "--emulator", need("qemu-aarch64")]


def printed(project, name):
    assert "1 passed" in project.buildpy("test", name)
    return (project.out / f"logs/{name}.log").read_text()


def is_for_arm(path):
    return "AArch64" in run("readelf", "-h", path)


@pytest.mark.slow
def test_a_generator_is_built_for_this_machine_and_the_tests_for_the_target(project):
    project.write(GENERATED).write(FILES).commit().build(*cross())
    assert printed(project, "both") == "x861 arm" and is_for_arm(project.out / "bin/maker")
    assert project.write({"cpu.c": FILES["cpu.c"].replace("x86", "here")}).compiled() == ["check.c", "cpu.c", "cpu.c"]
    assert "both" in project.buildpy("affected", "--since", "HEAD").split()
    project.build("-D", "mark=2")
    assert printed(project, "both") == "here2 arm"
    assert "100% tests passed" in run(need("ctest"), cwd=project.out)
    project.configure("--emulator", "none")
    assert "is for aarch64; configure with --emulator" in project.buildpy("test", status=1)


@pytest.mark.slow
def test_clang_is_told_its_target_by_a_flag(project):
    need("aarch64-linux-gnu-g++")
    project.env |= dict.fromkeys(["CFLAGS", "CXXFLAGS"], "--target=aarch64-linux-gnu")
    project.write(GENERATED).write(FILES).build("--cxx", need("clang++-19"), "--emulator", need("qemu-aarch64"))
    assert printed(project, "both") == "x861 arm"


@pytest.mark.slow
def test_nvcc_learns_clangs_target_from_its_name_and_not_from_a_flag(project):
    need("nvcc"), need("aarch64-linux-gnu-g++")
    source = "static_assert(char(-1) > 0);\n__global__ void k() {}\nint main() {}"
    project.write("targets: {app: {kind: executable, sources: k.cu, rdc: true}}").write({"k.cu": source})
    start = ["--archs", "90", "--cuda-target", need("arm cuda"), "--cxx"]
    said = project.configure(*start, need("clang++-19"), "-DCMAKE_CXX_FLAGS=--target=aarch64-linux-gnu", status=2)
    assert "a link called aarch64-linux-gnu-clang++" in said
    project.link({"aarch64-linux-gnu-clang++": need("clang++-19")}).configure(*start, "./aarch64-linux-gnu-clang++")
    assert "warning" not in project.ninja() and is_for_arm(project.out / "bin/app")


@pytest.mark.slow
def test_cuda_with_rdc_mixed_archs_and_an_install(project, tmp_path):
    need("nvcc")
    recipe = """
        project: {name: k, default_archs: [87, 90, gfx90a]}
        targets:
          kernels: {kind: static_library, sources: [f.cu, {files: k.cu, archs: [87]}], rdc: true, install: true}
          app: {kind: test, sources: main.cpp, deps: [kernels, "cuda::runtime"], gpus: 0}
          launches: {kind: test, sources: main.cpp, deps: [kernels, "cuda::runtime"]}
    """
    files = {
        "f.cu": "__device__ int f(int x) { return x; }",
        "k.cu": "__device__ int f(int);\n__global__ void k(int* p) { *p = f(1); }\nvoid go() { k<<<1, 1>>>(0); }",
        "main.cpp": "#include <cstdio>\n#include <cuda_runtime.h>\nvoid go();\nint main() { go(); std::puts(cudaGetErrorName(cudaGetLastError())); }",
    }
    project.write(recipe).write(files)
    assert "no libraries for aarch64" in project.configure(*cross(), status=2)
    said = project.configure(*cross(), "--cuda-target", need("arm cuda"))
    assert "Target   aarch64-linux-gnu" in said and "gfx90a" not in project.plan()["archs"]
    assert printed(project, "app") == "cudaErrorInsufficientDriver\n"
    assert is_for_arm(project.out / "bin/app") and cuda_archs(project.out / "bin/app")[0] == {"87", "90"}
    assert "needs a GPU beside an aarch64 CPU" in project.buildpy("test", "launches", status=1)
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert "X86-64" not in run("readelf", "-h", tmp_path / "prefix/lib/libkernels.a")


def test_packages_come_from_the_sysroot_and_never_from_this_machine(project, tmp_path):
    need("pkg-config"), need("gtest")
    package = "Name: x\nDescription: x\nVersion: 1\nCflags: -I/usr/include/x\n"
    root = Project(tmp_path / "root").write({"usr/lib/aarch64-linux-gnu/pkgconfig/x.pc": package})
    root.write({"usr/include/x/x.h": "#define STATUS 0\n"})
    recipe = """
        targets:
          x: {kind: external, find: [{pkg_config: gtest}, {pkg_config: x}]}
          app: {kind: test, sources: a.c, deps: x}
    """
    project.write(recipe).write({"a.c": "#include <x.h>\nint main(void) { return STATUS; }"})
    assert "the external 'x' was not found" in project.configure(*cross(), status=2)
    project.build(*cross(), "--sysroot", root.root)
    assert f"--sysroot={root.root}" in project.commands("app") and is_for_arm(project.out / "bin/app")


@pytest.mark.parametrize(
    ("arguments", "environment", "said"),
    [
        (["-DCMAKE_TOOLCHAIN_FILE=arm.cmake"], {}, "--cxx aarch64-linux-gnu-g++, --sysroot"),
        ([], {"CMAKE_TOOLCHAIN_FILE": "arm.cmake"}, "unset it, and say what it says with --cxx"),
        (["-DCMAKE_SYSTEM_PROCESSOR=aarch64"], {}, "is to be for aarch64, but the compiler is for x86_64"),
        (["-DCMAKE_SYSTEM_NAME=QNX"], {}, "for Linux alone"),
        (["-DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu"], {}, "-DCMAKE_CXX_FLAGS=--target=aarch64-linux-gnu"),
        (["--emulator", "true"], {}, "but the compiler is for this machine's x86_64"),
        (["--sysroot", "/no/such"], {}, "--sysroot names /no/such, which is no folder"),
        (["--cxx", "aarch64-linux-gnu-g++"], {"CC": "gcc"}, "is for x86_64, and not for aarch64"),
        (["--cc", "aarch64-linux-gnu-gcc"], {}, "is for aarch64, and not for x86_64"),
        (["--cxx", "aarch64-linux-gnu-g++", "-Dhow=path"], {}, "write `run: [app, …]`"),
        (["--cxx", "aarch64-linux-gnu-g++", "-Dhow=gpu"], {}, "not those of a cross build's target"),
    ],
)
def test_no_wish_for_another_cpu_is_passed_over(project, arguments, environment, said):
    need("aarch64-linux-gnu-g++")
    assert os.uname().machine == "x86_64"
    recipe = """
        options: {how: {type: string}}
        targets:
          app: {kind: executable, sources: a.c}
          made: {kind: command, run: "${{ build_dir }}/bin/app", outputs: x, when: how == 'path'}
          kernels: {kind: static_library, sources: a.c, language: cuda, when: how == 'gpu'}
    """
    project.write(recipe).write({"a.c": MAIN}).env |= environment
    assert said in project.configure(*arguments, status=2)


def test_a_jetsons_arch_with_a_compiler_for_x86_is_a_warning(project):
    need("nvcc")
    project.write("targets: {k: {kind: static_library, sources: k.cu}}").write({"k.cu": ""})
    assert "warning: arch 87 exists only beside an aarch64 CPU" in project.configure("--archs", "87")
    assert "warning" not in project.configure("--archs", "87,90")
