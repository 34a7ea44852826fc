"""What the user asks for happens, or is refused."""

import os
import re

import pytest
from compilers import ACROSS, LTO
from machine import need
from planning import plan, refusal
from project import MAIN, run

APP = {
    "buildpy.yaml": "targets: {a: {kind: executable, sources: a.cpp}, s: {kind: shared_library, sources: a.cpp}}",
    "a.cpp": MAIN,
}


def test_a_variable_that_has_changed_is_read_by_configure_and_by_nothing_else(project):
    def macros(*arguments, **variables):
        project.env |= variables
        project.configure(*arguments)
        for name in variables:
            del project.env[name]
        return sorted(set(re.findall(r"-DV(\w)", project.commands("a"))))

    project.write(APP)
    assert macros(CXXFLAGS="-DVa", LDFLAGS="-DVl") == ["a", "l"]
    assert macros() == ["a", "l"]
    assert macros(CXXFLAGS="-DVb") == ["b", "l"]
    assert macros("-DCMAKE_CXX_FLAGS=-DVc", CXXFLAGS="-DVx") == ["c", "l"]
    assert macros(CXXFLAGS="-DVx") == ["c", "l"]
    assert macros(LDFLAGS="") == ["c"]
    project.env["CXXFLAGS"] = "-DVn"
    project.write(APP["buildpy.yaml"] + "\n").rebuild()
    assert "-DVn" not in project.commands("a")


def test_a_new_compiler_toolkit_or_option_in_the_environment_is_used(project):
    project.write(APP).write(
        "options: {n: {type: int, env: THE_N}}\ntargets: {a: {kind: executable, sources: [a.cpp, k.cu], defines: 'N=${{ n }}'}}"
    )
    project.write({"k.cu": ""}).configure("--archs", "80", "-DCMAKE_CUDA_HOST_COMPILER=g++")
    home = need("nvcc 12").removesuffix("/bin/nvcc")
    project.env |= {"CXX": need("clang++-19"), "CUDA_HOME": home, "THE_N": "7"}
    assert "has changed: CXX, CUDA_HOME" in project.configure()
    assert all(each in project.commands() for each in ("clang++-19", home, "-DN=7"))


def test_cmakes_variables_for_flags_and_standards_count():
    defines = [
        "CMAKE_CXX_STANDARD=20",
        "CMAKE_CXX_FLAGS_RELEASE=-O1",
        "CMAKE_CXX_FLAGS_DEBUG=-Og",
        "CMAKE_EXE_LINKER_FLAGS=-static",
    ]
    planned = plan(APP["buildpy.yaml"], ["a.cpp"], defines=defines)
    flags = planned.flags("a.cpp")
    assert "-std=gnu++20" in flags and flags[-2:] == ["-fPIC", "-O1"] and "-O3" not in flags
    assert "-static" in planned.link("bin/a") and "-static" not in planned.link("libs.so")
    plain = plan(APP["buildpy.yaml"], ["a.cpp"], defines=["CMAKE_CXX_EXTENSIONS=OFF", *defines])
    assert "-std=c++20" in plain.flags("a.cpp")


def test_extensions_stay_off_under_a_later_standard_and_need_one(project):
    assert "no standard to apply to" in project.write(APP).configure("-DCMAKE_CXX_EXTENSIONS=OFF", status=2)
    project.configure("-DCMAKE_CXX_EXTENSIONS=OFF", "-DCMAKE_CXX_STANDARD=17")
    project.configure("-DCMAKE_CXX_STANDARD=20")
    assert "-std=c++20" in project.commands()


def test_a_compilers_own_words_and_the_flags_of_its_language_never_replace_each_other(project):
    project.write(APP).configure("-DCMAKE_CXX_FLAGS=-DFIRST")
    for compiler, defines, flags in (
        ("g++", [], "-DFIRST"),
        ("g++ -DOWN", [], "-DOWN -DFIRST"),
        ("g++ -DOWN", ["-DCMAKE_CXX_FLAGS=-DSECOND"], "-DOWN -DSECOND"),
        ("g++", [], "-DSECOND"),
    ):
        project.env["CXX"] = compiler
        project.configure(*defines)
        assert " ".join(dict.fromkeys(re.findall(r"-D(?:OWN|FIRST|SECOND)", project.commands()))) == flags


def test_a_find_module_of_the_users_is_used(project):
    need("cmake")
    module = "add_library(Foo::Foo INTERFACE IMPORTED)\ntarget_compile_definitions(Foo::Foo INTERFACE FOO)\nset(Foo_FOUND ON)"
    project.write({"cmake/FindFoo.cmake": module, "a.cpp": ""})
    project.write(
        "targets: {foo: {kind: external, find: {cmake: Foo}}, a: {kind: static_library, sources: a.cpp, deps: foo}}"
    )
    project.configure(f"-DCMAKE_MODULE_PATH={project.root}/cmake")
    assert "-DFOO" in project.commands()


def test_the_build_type_may_come_from_the_environment_as_in_cmake(project):
    project.write(APP).env["CMAKE_BUILD_TYPE"] = "Debug"
    assert "(debug)" in project.configure() and "(dev)" in project.configure("--build-type", "dev")
    project.env["CMAKE_BUILD_TYPE"] = "Release"
    assert "(release)" in project.configure()
    project.env["CMAKE_BUILD_TYPE"] = "Fast"
    assert "'Fast' in the variable CMAKE_BUILD_TYPE" in project.configure(status=2)


@pytest.mark.parametrize(
    "name",
    [
        "INTERPROCEDURAL_OPTIMIZATION",
        "CXX_VISIBILITY_PRESET",
        "INSTALL_RPATH",
        "CXX_CLANG_TIDY",
        "DEBUG_POSTFIX",
        "C_FLAGS_INIT",
        "CUDA_FLAGS_RELEASE_INIT",
        "ASM_FLAGS_RELEASE",
        "SKIP_INSTALL_RPATH",
        "DISABLE_FIND_PACKAGE_MPI",
    ],
)
def test_one_that_would_change_the_products_is_refused_unless_it_is_off(name):
    assert f"CMAKE_{name}" in str(refusal(APP["buildpy.yaml"], ["a.cpp"], defines=[f"CMAKE_{name}=x"]))
    assert plan(APP["buildpy.yaml"], ["a.cpp"], defines=[f"CMAKE_{name}=OFF"]).built


@pytest.mark.parametrize(
    ("kind", "way", "given"),
    [("path", "${{ home }}", "typo"), ("path", "${{ home }}", "other/include"), ("string", "${{ inner }}", "typo")],
)
def test_a_folder_that_the_user_gave_for_an_external_is_never_passed_over(project, kind, way, given):
    project.write({"a.cpp": MAIN, "other/include/x.h": ""}).write(f"""
        options: {{home: {{type: {kind}, default: absent}}}}
        vars: {{inner: "${{{{ home }}}}/tiny"}}
        targets:
          x: {{kind: external, find: [{{path: "{way}", public: {{include_dirs: include}}}}, {{path: other}}]}}
          a: {{kind: executable, sources: a.cpp, deps: x}}
    """).configure()
    assert f"the option 'home' names {project.root / given}" in project.configure(f"-Dhome={given}", status=2)
    project.configure("-Dhome=")
    assert "typo, which is no folder" in project.configure("-DCMAKE_PREFIX_PATH=other;typo", status=2)


@pytest.mark.parametrize(
    "keys",
    [
        "later: {kind: static_library, sources: k.cu, archs: [197a], when: NEW}",
        "later: {kind: static_library, sources: k.cu, extends: future, when: NEW}",
        "later: {kind: static_library, sources: [k.cu, {files: x.cu, tuned_for: [197], when: NEW}]}",
        "later: {kind: static_library, sources: [k.cu, {files: x.cu, fixed_archs: [197], when: NEW}]}",
        "later: {kind: static_library, sources: '*.cu', filters: {match: x.cu, archs: [gfx999], when: NEW}}",
    ],
)
def test_an_unknown_arch_is_an_error_unless_a_when_guards_it(keys):
    recipe = (
        f"templates: {{future: {{archs: [197a]}}}}\ntargets: {{now: {{kind: static_library, sources: k.cu}}, {keys}}}"
    )
    assert "now" in plan(recipe.replace("NEW", "cuda_version >= '99'"), ["k.cu", "x.cu"], archs="80").built
    assert "unknown arch" in str(refusal(recipe.replace("NEW", "true"), ["k.cu", "x.cu"], archs="80"))


@pytest.mark.slow
def test_lto_inlines_across_files_for_an_arch_of_ptx_alone(project):
    need("nvcc")
    project.write(
        {
            "f.cu": "__device__ int f(int x) { return x + 1; }",
            "k.cu": "__device__ int f(int);\n__global__ void k(int* p) { *p = f(*p); }",
        }
    )
    project.write(
        "defaults: {lto: true}\ntargets: {f: {kind: static_library, sources: f.cu}, k: {kind: shared_library, sources: k.cu, deps: f}}"
    )
    project.configure("--archs", "90-virtual")
    assert "2 of 2" in project.buildpy("build", "--verify")
    cubin = run(need("cuobjdump"), "-elf", project.out / "lib/libk.so")
    assert ".text._Z1kPi" in cubin and ".text._Z1fi" not in cubin


@pytest.mark.slow
@pytest.mark.parametrize(("name", "keys"), [("a.cu", "cuda_flags: --keep"), ("a.cpp", "cxx_flags: -save-temps=cwd")])
def test_the_variants_of_a_matrix_keep_their_temporary_files_apart(project, name, keys):
    need("nvcc")
    recipe = (
        "targets: {'a${{ n }}': {kind: executable, sources: %s, matrix: {n: [1, 2, 3]}, defines: 'N=${{ n }}', %s}}"
    )
    project.write({"buildpy.yaml": recipe % (name, keys), name: "int main() { return N; }"}).build("--archs", "80")
    for number in (1, 2, 3):
        project.run(f"a{number}", status=number)
    assert len({path.parent for path in project.out.rglob("*.ii")}) == 3
    project.buildpy("clean")
    assert not list(project.out.rglob("*.ii"))
    project.write({"buildpy.yaml": recipe % ("a.cu", "cuda_flags: [--keep, --keep-dir, /tmp]"), "a.cu": ""})
    assert "mix them up" in project.configure(status=2)


@pytest.mark.slow
def test_with_lto_the_device_link_keeps_the_machine_code_that_it_makes(project):
    need("nvcc")
    project.write(ACROSS).write(LTO % {"keys": "lto: true, cuda_flags: --keep"}).build("--archs", "80,90")
    assert len(list(project.out.glob("obj/_device_link/*.cubin"))) == 2
    project.buildpy("clean")
    assert not list(project.out.rglob("*.cubin"))


@pytest.mark.slow
def test_the_driver_links_with_a_toolkit_that_has_no_stub(project, tmp_path):
    source = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n#include <cuda.h>\nint k() { return cuInit(0) + cuMemcpyHtoD(0, 0, 0); }"
    project.write({"k.cpp": source, "a.cpp": "int k();\nint main() { return k(); }"}).write("""
        project: {name: p}
        targets:
          k: {kind: static_library, sources: k.cpp, deps: "cuda::driver", install: true}
          a: {kind: executable, sources: a.cpp, deps: k}
    """).build("--nvcc", need("wheel nvcc"))
    needs = run("readelf", "-d", project.out / "bin/a")
    assert "[libcuda.so.1]" in needs and "stubs" not in needs
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert project.env["BUILDPY_CACHE_DIR"] not in (tmp_path / "prefix/lib/pkgconfig/p.pc").read_text()
    flags = run(need("pkg-config"), "--libs", "p", env={"PKG_CONFIG_PATH": str(tmp_path / "prefix/lib/pkgconfig")})
    run("c++", project.root / "a.cpp", *flags.split(), "-o", tmp_path / "user")
    assert "[libcuda.so.1]" in run("readelf", "-d", tmp_path / "user")


@pytest.mark.parametrize("name", ["CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR"])
def test_a_toolkit_that_is_named_by_its_folder_compiles(project, name):
    root = os.path.dirname(os.path.dirname(need("nvcc 12")))
    project.write({"k.cu": "", "buildpy.yaml": "targets: {k: {kind: static_library, sources: k.cu}}"})
    project.configure("--archs", "80", f"-D{name}={root}")
    assert f"{root}/bin/nvcc" in project.commands()


@pytest.mark.slow
def test_gccs_lto_links_under_the_jobserver_whatever_make_is_installed(project):
    compiler = need("nvcc 12").removesuffix("nvcc") + "x86_64-conda-linux-gnu-g++"
    need("make")
    project.write(
        {
            "f.cpp": "__attribute__((noipa)) int f(int x) { return x - 1; }",
            "a.cpp": "int f(int);\nint main(int n, char**) { return f(n); }",
        }
    )
    project.write(
        "targets: {a: {kind: executable, sources: '*.cpp', cxx_flags: -flto, link_flags: [-flto=auto, -flto-partition=1to1]}}"
    )
    project.configure("--cxx", compiler)
    project.built("-j2")
    project.run("a")


@pytest.mark.parametrize("name", [":libm.so.6", "-l:libm.so.6"])
def test_a_library_may_be_named_by_its_whole_file_name(name):
    recipe = f"targets: {{a: {{kind: executable, sources: a.cpp, libs: '{name}'}}}}"
    assert "-l:libm.so.6" in plan(recipe, ["a.cpp"]).link("bin/a")


def test_asmflags_reach_the_assembly_sources_alone(project):
    project.write({"n.S": '.data\n.globl n\nn: .long N\n.section .note.GNU-stack,"",%progbits\n'})
    project.write({"main.c": "extern int n;\nint main(void) { int N = n; return N; }"})
    project.env["ASMFLAGS"] = "-DN=3"
    project.write("targets: {app: {kind: executable, sources: [main.c, n.S]}}").build()
    project.run("app", status=3)
    project.build("-DCMAKE_ASM_FLAGS=-DN=4")
    project.run("app", status=4)


@pytest.mark.parametrize("variable", ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"])
def test_a_runtime_that_nvccs_variables_ask_for_is_linked_or_refused(project, variable):
    recipe = "targets: {app: {kind: executable, sources: a.cu, %s}}"
    project.write({"a.cu": MAIN}).write(recipe % "").configure("--archs", "80")
    project.built()
    project.env[variable] = "-cudart shared"
    assert "'app' would link the static runtime" in project.ninja(status=1)
    project.write(recipe % "cuda_runtime: shared").built()


def test_the_prefix_may_come_from_the_environment_as_in_cmake(project):
    project.write({"a.cpp": MAIN}).write("targets: {a: {kind: executable, sources: a.cpp, install: true}}")
    for name in ("first", "second"):
        project.env["CMAKE_INSTALL_PREFIX"] = str(project.root.parent / name)
        project.configure()
        project.buildpy("install")
        assert (project.root.parent / name / "bin/a").exists()


@pytest.mark.parametrize(("name", "folder"), [("IGNORE_PREFIX_PATH", "one"), ("FIND_ROOT_PATH", "two")])
def test_a_variable_that_narrows_the_search_for_a_package_is_honoured(project, name, folder):
    need("cmake")
    config = (
        "add_library(P::P INTERFACE IMPORTED)\nset_property(TARGET P::P PROPERTY INTERFACE_COMPILE_DEFINITIONS IN_%s)"
    )
    project.write({f"{each}/lib/cmake/P/PConfig.cmake": config % each for each in ("one", "two")} | {"a.cpp": MAIN})
    project.write("targets: {p: {kind: external, find: {cmake: P}}, a: {kind: executable, sources: a.cpp, deps: p}}")
    project.configure("-DCMAKE_PREFIX_PATH=one;two")
    assert "IN_one" in project.commands("a")
    project.configure(f"-DCMAKE_{name}={folder}")
    assert "IN_two" in project.commands("a")
