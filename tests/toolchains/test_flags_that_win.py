"""A flag that the user gave takes effect, whatever buildpy or a package adds around it."""

import pytest
from machine import need
from project import Project, run

SHOWS = """
    int main() {
        int seen = V;
    #ifdef __OPTIMIZE__
        seen += 10;
    #endif
    #ifdef NDEBUG
        seen += 100;
    #endif
        return seen;
    }
"""


@pytest.mark.parametrize("source", ["a.cpp", pytest.param("a.cu", marks=pytest.mark.slow)])
def test_host_flags_and_the_flags_of_a_build_type_outrank_the_usual_ones(project, source):
    if source == "a.cu":
        need("nvcc")
    project.write({source: SHOWS}).write(f"""
        defaults: {{sources: {source}, defines: V=1}}
        targets:
          usual: {{kind: executable}}
          own: {{kind: executable, host_flags: [-O0, -U, NDEBUG, -DV=2]}}
    """).build("--archs", "80")
    project.run("usual", status=111), project.run("own", status=2)
    project.build("-DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG", "-DCMAKE_CUDA_FLAGS_RELEASE=-DNDEBUG")
    project.run("usual", status=101)


@pytest.mark.slow
def test_flags_for_ptxas_reach_the_link_that_makes_the_machine_code(project):
    need("nvcc")
    project.write({"k.cu": "__global__ void k(int* p) { *p = 1; }\nint main() { k<<<1, 1>>>(0); }"})
    project.write("targets: {a: {kind: executable, sources: k.cu, lto: true, cuda_flags: [-Xptxas, -v]}}")
    project.configure("--archs", "80")
    assert "registers" in project.ninja().partition("DLINK")[2]


@pytest.mark.parametrize(
    ("way", "flags"),
    [
        ("{cmake: dep}", "[]"),
        ("{path: PREFIX, public: {libs: lib/libdep.so}}", "[]"),
        ("{cmake: dep}", "'-Wl,-rpath,PREFIX/lib'"),
    ],
)
def test_a_program_loads_the_projects_library_and_not_an_older_install_beside_a_package(project, tmp_path, way, flags):
    need("cmake")
    config = "add_library(dep::dep SHARED IMPORTED)\nset_property(TARGET dep::dep PROPERTY IMPORTED_LOCATION %s)"
    prefix = Project(tmp_path / "prefix").write(
        {"lib/cmake/dep/depConfig.cmake": config % f"{tmp_path}/prefix/lib/libdep.so"}
    )
    prefix.write({"old.c": "int core(void) { return 1; }\nint dep(void) { return 0; }"})
    run(
        "sh",
        "-c",
        "cc -shared -fPIC old.c -o lib/libcore.so && cc -shared -fPIC -Dcore=other old.c -o lib/libdep.so",
        cwd=prefix.root,
    )
    project.write(
        {
            "core.c": "int core(void) { return 2; }",
            "main.c": "int core(void), dep(void);\nint main() { return core() + dep(); }",
        }
    )
    recipe = f"""
        targets:
          dep: {{kind: external, find: {way}}}
          core: {{kind: shared_library, sources: core.c}}
          app: {{kind: executable, sources: main.c, deps: [dep, core], link_flags: {flags}}}
    """
    project.write(recipe.replace("PREFIX", str(prefix.root))).build(f"-DCMAKE_PREFIX_PATH={prefix.root}")
    project.run("app", status=2)


def test_two_requests_for_archs_must_agree(project):
    project.write({"a.c": ""}).write("targets: {a: {kind: static_library, sources: a.c}}")
    assert "asks for the arch 90" in project.configure("--archs", "80", "-DCMAKE_CUDA_ARCHITECTURES=90", status=2)
    project.configure("--archs", "80,90", "-DCMAKE_CUDA_ARCHITECTURES=90")


@pytest.mark.parametrize("build_type", [[], ["--build-type=release"]])
@pytest.mark.parametrize(
    ("keys", "given", "year"),
    [
        ("std: c++20", "c++17", 20),
        ("std: c++14", "c++17", 14),
        ("public: {std: c++20}", "c++14", 20),
        ("public: {std: c++17}", "c++14", 17),
        ("public: {std: c++17}", "gnu++20", 20),
        ("pic: true", "c++14", 14),
    ],
)
def test_a_targets_keys_outrank_the_flags_of_the_whole_build(project, keys, given, year, build_type):
    project.env["CXXFLAGS"] = f"-std={given} -fPIE -fvisibility=hidden"
    project.write({"l.cpp": "int seen = __cplusplus / 100 % 100;\nint year() { return seen; }"})
    project.write({"m.cpp": "int year();\nint main() { return year(); }"}).write(f"""
        targets:
          l: {{kind: shared_library, sources: l.cpp, visibility: default, {keys}}}
          app: {{kind: executable, sources: m.cpp, deps: l}}
    """).build(*build_type)
    project.run("app", status=year)


@pytest.mark.slow
@pytest.mark.parametrize("given", ["-std=c++17 -Xcompiler -fPIE", "--std c++17 -Xcompiler=-g,-fPIE"])
def test_they_do_so_with_nvcc_too(project, given):
    need("nvcc")
    project.env["CUDAFLAGS"] = given
    project.write({"l.cu": "static_assert(__cplusplus > 202000);\nint n;\nint get() { return n; }"})
    project.write("targets: {l: {kind: shared_library, sources: l.cu, std: c++20}}").build("--archs", "80")
    assert "c++17" not in "".join(project.commands("l"))


def test_a_launcher_of_an_included_project_needs_the_same_at_the_top(project):
    inner = "project: {name: s, compile_with: [./start, x]}\ntargets: {a: {kind: static_library, sources: a.c}}"
    project.write({"sub/buildpy.yaml": inner, "sub/a.c": "int a;", "sub/start": '#!/bin/sh\nshift\nexec "$@"'})
    (project.root / "sub/start").chmod(0o755)
    assert "sub/buildpy.yaml:1:" in project.write("include: sub").configure(status=2)
    project.write("project: {compile_with: [sub/start, x]}\ninclude: sub").build()
