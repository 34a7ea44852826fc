"""What CMake users type, and what their shells set, means the same to buildpy."""

import os
import re
import shutil

import pytest
from machine import need
from planning import plan, refusal
from project import MAIN

from buildpy.toolchains.base import Search
from buildpy.toolchains.hip.compiler import Hip

LANGUAGES = {"C": "c", "CXX": "cpp", "CUDA": "cu", "HIP": "hip"}
RECIPE = """
    project: {name: p, default_archs: [80, gfx90a]}
    options: {with_extra: {default: false}}
    targets:
      app: {kind: executable, sources: "a.*", install: true}
      extra: {kind: executable, sources: a.c, when: with_extra}
"""


@pytest.fixture
def mixed(project):
    need("nvcc"), need("hipcc")
    return project.write({"buildpy.yaml": RECIPE, **{f"a.{ending}": MAIN for ending in LANGUAGES.values()}})


def wrapper(project, name, program):
    project.write({f"tools/{name}": f'#!/bin/sh\nunset ROCM_PATH\nexec {shutil.which(program)} "$@"\n'})
    (project.root / "tools" / name).chmod(0o755)
    return project.root / "tools" / name


def compilers(project):
    real = {"C": "cc", "CXX": "c++", "CUDA": need("nvcc"), "HIP": need("hipcc")}
    return {language: wrapper(project, f"my-{os.path.basename(each)}", each) for language, each in real.items()}


def commands(project):
    """The command for each language's source, and for the link."""
    lines = project.commands("app").splitlines()
    found = {name: next(line for line in lines if f"/a.{ending} " in line) for name, ending in LANGUAGES.items()}
    return {**found, "link": lines[-1]}


def test_compilers_launchers_and_flags_by_language(mixed):
    named = compilers(mixed)
    defines = [f"-DCMAKE_{language}_COMPILER={path}" for language, path in named.items()]
    defines += [f"-DCMAKE_{language}_FLAGS=-DFOR_{language}=1 -DTWO" for language in LANGUAGES]
    defines += [f"-DCMAKE_{language}_COMPILER_LAUNCHER=env;BY={language}" for language in LANGUAGES]
    mixed.configure(*defines, "-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-G", "Ninja")
    lines = commands(mixed)
    for language, path in named.items():
        assert f"env BY={language} ../tools/{path.name} " in lines[language]
        assert f"-DFOR_{language}=1 -DTWO" in lines[language] and lines[language].count("-DFOR_") == 1
        assert "-O2 -g" in lines[language]


def test_the_environment_is_read_once_and_remembered(mixed):
    named = compilers(mixed)
    flags = {"C": "CFLAGS", "CXX": "CXXFLAGS", "CUDA": "CUDAFLAGS", "HIP": "HIPFLAGS", "link": "LDFLAGS"}
    mixed.env = {name: f"-DFROM_{name}" for name in flags.values()}
    mixed.env |= dict(zip(("CC", "CXX", "CUDACXX", "HIPCXX"), map(str, named.values()), strict=True))
    mixed.env |= {"CUDAHOSTCXX": str(wrapper(mixed, "host-c++", "c++")), "CUDAARCHS": "86"}
    mixed.env |= {f"CMAKE_{language}_COMPILER_LAUNCHER": f"env;BY={language}" for language in named}
    mixed.configure("--fresh")
    assert "-DFROM_CUDAFLAGS" in (line := mixed.commands("app")) and "code=compute_86" in line
    mixed.env = {}
    mixed.configure("--archs", "86,gfx90a")
    lines = commands(mixed)
    assert all(f"-DFROM_{name}" in lines[language] for language, name in flags.items())
    assert all(f"env BY={language} ../tools/{path.name} " in lines[language] for language, path in named.items())
    assert "-ccbin=../tools/host-c++" in lines["CUDA"]


@pytest.mark.slow
def test_toolkits_are_found_by_their_variables(mixed):
    root = Hip.probe(need("hipcc"), Search()).root
    (mixed.root / "tools/rocm").mkdir(parents=True)
    for name in {"include", "lib", "share"} & set(os.listdir(root)):
        (mixed.root / "tools/rocm" / name).symlink_to(f"{root}/{name}")
    wrapper(mixed, "cuda/bin/nvcc", need("nvcc")), wrapper(mixed, "rocm/bin/hipcc", need("hipcc"))
    mixed.env = {"CUDA_HOME": f"{mixed.root}/tools/cuda", "ROCM_PATH": f"{mixed.root}/tools/rocm"}
    mixed.configure()
    lines = commands(mixed)
    assert "tools/cuda/bin/nvcc " in lines["CUDA"] and "tools/rocm/bin/hipcc " in lines["HIP"]


def test_archs_dtypes_and_options(mixed):
    mixed.configure("-DCMAKE_CUDA_ARCHITECTURES=80-real;86-virtual;90", "-DDTYPES=fp16;bf16", "-DWITH_EXTRA:BOOL=ON")
    planned = mixed.plan()
    assert (planned["dtypes"], planned["targets"]["extra"]["status"]) == (["fp16", "bf16"], "built")
    for name, archs in {
        "CMAKE_HIP_ARCHITECTURES": "gfx908",
        "GPU_TARGETS": "gfx1030;gfx90a",
        "GPU_ARCHS": "gfx906",
    }.items():
        mixed.configure(f"-D{name}={archs}")
        assert mixed.plan()["archs"] == ["80", "86-virtual", "90+ptx", *archs.split(";")]


def test_prefixes_and_the_rest(project, tmp_path):
    need("pkg-config")
    pc = "Name: x\nDescription: x\nVersion: 1\nCflags: -DFROM_PREFIX\n"
    recipe = """
        targets:
          app: {kind: executable, sources: a.cpp, deps: x, install: true}
          x: {kind: external, find: {pkg_config: in_prefix}}
    """
    project.write({"buildpy.yaml": recipe, "a.cpp": MAIN, "deps/lib/pkgconfig/in_prefix.pc": pc})
    prefixes = [f"-DCMAKE_PREFIX_PATH={tmp_path};{project.root}/deps", f"-DCMAKE_INSTALL_PREFIX:PATH={tmp_path}/to"]
    output = project.configure(*prefixes, "-DCMAKE_VERBOSE_MAKEFILE=ON", "-GNinja")
    assert "CMAKE_VERBOSE_MAKEFILE is ignored" in output and output.count("ignored") == 1
    assert "-DFROM_PREFIX" in project.commands("app")
    project.ninja("install")
    assert (tmp_path / "to/bin/app").exists()
    assert "no generator 'Unix Makefiles'" in project.configure("-G", "Unix Makefiles", status=2)


def test_the_named_archiver_makes_the_static_libraries(project):
    project.write({"a.c": "int a;", "my-ar": '#!/bin/sh\necho archiving\nexec ar "$@"\n'})
    (project.root / "my-ar").chmod(0o755)
    project.write("targets: {a: {kind: static_library, sources: a.c}}")
    assert "'no-such-ar' was not found" in project.configure("-DCMAKE_AR=no-such-ar", status=2)
    project.configure("-DCMAKE_AR=./my-ar")
    assert "archiving" in project.ninja()
    project.configure("-DCMAKE_AR=")
    assert "my-ar" not in project.commands()


def test_the_build_type_none_adds_no_flag(mixed):
    mixed.configure("-DCMAKE_BUILD_TYPE=None", "--archs", "80,gfx90a")
    assert " -c " in mixed.commands() and not re.search(r" -O\w| -g |NDEBUG", mixed.commands())


def test_a_variable_that_is_not_known_to_be_harmless_is_refused():
    for define in ("STATIC_LINKER_FLAGS=--thin", "PLATFORM_NO_VERSIONED_SONAME=ON", "BUILD_TPYE=Debug"):
        assert "may change what is built" in refusal(RECIPE, ["a.c"], defines=[f"CMAKE_{define}"]).cause
    # What Debian, Fedora and conda give to every project
    usual = "EXPORT_NO_PACKAGE_REGISTRY=ON FIND_USE_PACKAGE_REGISTRY=OFF FIND_PACKAGE_NO_PACKAGE_REGISTRY=ON "
    usual += (
        "INSTALL_OLDINCLUDEDIR=/inc SKIP_INSTALL_ALL_DEPENDENCY=ON Fortran_FLAGS_RELEASE=-DNDEBUG INSTALL_DO_STRIP=OFF "
    )
    usual += "RANLIB=ranlib CXX_COMPILER_AR=gcc-ar LINKER=ld STRIP=strip PROGRAM_PATH=/bin POSITION_INDEPENDENT_CODE=ON"
    assert plan(RECIPE, ["a.c", "a.cu"], defines=[f"CMAKE_{each}" for each in usual.split()]).plan.targets


def test_a_new_cudaarchs_replaces_an_earlier_flag_for_its_vendor(mixed):
    mixed.configure("--archs", "80,gfx90a")
    mixed.env["CUDAARCHS"] = "90-real"
    mixed.configure()
    assert mixed.plan()["archs"] == ["90", "gfx90a"]
    mixed.configure("--archs", "86")
    mixed.configure()
    assert mixed.plan()["archs"] == ["86"]


def test_code_is_position_independent_unless_a_recipe_says_otherwise():
    assert "`pic: false`" in refusal(RECIPE, ["a.c"], defines=["CMAKE_POSITION_INDEPENDENT_CODE=OFF"]).hint


def test_given_flags_reach_the_link_and_yield_to_a_named_build_type(project):
    source = "int main() {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\n}"
    project.write({"buildpy.yaml": "targets: {app: {kind: executable, sources: a.cpp}}", "a.cpp": source})
    project.build("-DCMAKE_CXX_FLAGS=-O0 --coverage", "-DCMAKE_BUILD_TYPE=None", "-Wno-dev")
    project.run("app", status=0)
    project.build("-DCMAKE_BUILD_TYPE=Release")
    project.run("app", status=1)


def test_an_empty_variable_is_one_that_is_not_set():
    planned = plan(RECIPE, ["a.c", "a.cu"], defines=["GPU_TARGETS=", "DTYPES=", "CMAKE_BUILD_TYPE="]).plan
    assert list(planned.archs) == ["80", "gfx90a"] and "fp8" in planned.dtypes
    assert "NVIDIA's archs alone" in refusal(RECIPE, ["a.c"], defines=["GPU_TARGETS=all"]).cause


@pytest.mark.parametrize(
    ("flag", "variable", "first", "second"),
    [
        ("--build-type", "CMAKE_BUILD_TYPE", "debug", "Release"),
        ("--prefix", "CMAKE_INSTALL_PREFIX", "a", "b"),
        ("--cc", "CMAKE_C_COMPILER", "gcc", "g++"),
        ("--dtypes", "DTYPES", "fp16", "bf16"),
    ],
)
def test_a_flag_and_a_variable_that_contradict_one_another_are_refused(project, flag, variable, first, second):
    project.write("targets: {a: {kind: header_library}}").configure(flag, first, f"-D{variable}={first}")
    assert f"{flag} and a -D ask for" in project.configure(flag, first, f"-D{variable}={second}", status=2)
