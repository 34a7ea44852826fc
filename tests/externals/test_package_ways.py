"""A package gives a buildpy project what it would give a CMake project, and an installed one does the reverse."""

import random

import pytest
from machine import need
from project import Project, run

MAIN = "int main() { return V; }"


def config(**properties):
    lines = (f'set_property(TARGET v::v PROPERTY INTERFACE_{key} "{value}")' for key, value in properties.items())
    return "\n".join(["add_library(v::v INTERFACE IMPORTED)", *lines, "set(v_FOUND 1)"])


def using(way, sources="main.cpp"):
    return f"targets: {{v: {{kind: external, find: {way}}}, app: {{kind: executable, sources: {sources}, deps: v}}}}"


@pytest.mark.parametrize(
    ("way", "variable", "value"),
    [
        ("{cmake: v}", "v_ROOT", "%s"),
        ("{cmake: v}", "V_ROOT", "%s"),
        ("{pkg_config: v}", "PKG_CONFIG_LIBDIR", "%s/pc"),
        ("{pkg_config: v}", "PKG_CONFIG", "pkg-config --with-path=%s/pc"),
    ],
)
def test_a_variable_that_a_search_reads_is_remembered(project, way, variable, value):
    need("cmake" if "cmake" in way else "pkg-config")
    for number in "12":
        project.write({f"{number}/lib/cmake/v/vConfig.cmake": config(COMPILE_DEFINITIONS=f"V={number}")})
        project.write({f"{number}/pc/v.pc": f"Name: v\nDescription: v\nVersion: 1\nCflags: -DV={number}\n"})
    project.write({"main.cpp": MAIN}).write(using(way))
    for number in (1, 2):
        project.env[variable] = value % f"{project.root}/{number}"
        project.configure()
        del project.env[variable]
        assert "onfigur" not in project.ninja()
        project.run("app", status=number)
        project.write(using(way) + f"\n# {number}").ninja()
        project.build()
        project.run("app", status=number)


@pytest.mark.slow
def test_each_language_gets_its_own_settings(project):
    need("nvcc"), need("cmake")
    defines = (
        "$<$<COMPILE_LANGUAGE:C>:V=1>;$<$<COMPILE_LANGUAGE:HIP,CXX>:V=2>;$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:V=3>"
    )
    options = (
        "$<$<COMPILE_LANGUAGE:CUDA>:SHELL:--extended-lambda -gencode arch=compute_75,code=sm_75 -Xcompiler -pthread>"
    )
    options += ";$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:-pthread>"
    project.write({"lib/cmake/v/vConfig.cmake": config(COMPILE_DEFINITIONS=defines, COMPILE_OPTIONS=options)})
    project.write({"c.c": "int c(void) { return V * _REENTRANT; }"})
    project.write({"k.cu": "int k() { auto f = [] __device__ {}; return V * _REENTRANT; }"})
    project.write({"main.cpp": 'extern "C" int c(); int k(); int main() { return c() * 100 + V * 10 + k(); }'})
    project.write(using("{cmake: v}", "[c.c, k.cu, main.cpp]")).build(
        "--archs", "80", f"-DCMAKE_PREFIX_PATH={project.root}"
    )
    project.run("app", status=123)
    assert "sm_75" not in project.commands()


def test_a_target_for_c_is_found(project):
    need("cmake")
    project.write({"main.c": "#include <omp.h>\nint main(void) { return _OPENMP && omp_get_max_threads(); }"})
    project.write(using("{cmake: OpenMP, targets: 'OpenMP::OpenMP_C'}", "main.c")).build()
    project.run("app", status=1)


def test_the_users_module_comes_first_and_brings_its_headers_and_objects(project):
    need("cmake")
    project.write({"lib/cmake/v/vConfig.cmake": config(), "v.h": "extern int V;", "v.c": "int V = 4;"})
    run("cc", "-c", "v.c", cwd=project.root)
    module = config(
        PRECOMPILE_HEADERS=f"{project.root}/v.h;<cstdlib>", SOURCES=f"{project.root}/v.o;{project.root}/v.h"
    )
    project.write({"modules/Findv.cmake": module, "main.cpp": "int main() { std::exit(V); }"}).write(
        using("{cmake: v}")
    )
    project.build(f"-DCMAKE_PREFIX_PATH={project.root}", "-DCMAKE_MODULE_PATH=modules")
    project.run("app", status=4)
    project.write({"modules/Findv.cmake": config(SOURCES=f"{project.root}/v.c")})
    assert f"its users must compile {project.root}/v.c" in project.configure(status=2)


SHOWS = """
    #include <cstdio>
    #define TEXT(...) #__VA_ARGS__
    #define SHOW(name) std::puts(TEXT(name));
    int main() { %s }
"""


@pytest.mark.slow
def test_random_defines_reach_the_users_of_an_installed_package_whole(project, tmp_path):
    need("nvcc"), need("cmake")
    pick, pieces = random.Random(0), ["a", "64", ",", "<", ">", "$x", "' '", '"s,t"', '"\\n"', "(b,c)", "=", ";", "`"]
    values = ["".join(pick.choices(pieces, k=4)) for _ in range(24)]
    defines = "".join(f"\n        V{at}: '{it.replace(chr(39), chr(39) * 2)}'" for at, it in enumerate(values))
    recipe = "project: {name: v}\ntargets:\n  inside: {kind: executable, sources: u.cpp, deps: v}\n  v:\n"
    recipe += (
        "    kind: header_library\n    install: true\n    public:\n      host_flags: '-Wp,-DW=1,-DX=2'\n      defines:"
    )
    code = SHOWS % "".join(f"SHOW({name})" for name in ("W", "X", *(f"V{at}" for at in range(len(values)))))
    project.write({"buildpy.yaml": recipe + defines, "u.cpp": code}).build()
    project.buildpy("install", "--prefix", prefix := tmp_path / "prefix")
    lines = "cmake_minimum_required(VERSION 3.18)\nproject(u CXX CUDA)\nfind_package(v)\nlink_libraries(v::v)\n"
    lines += "add_executable(cxx u.cpp)\nadd_executable(cuda u.cu)"
    user = Project(tmp_path / "user").write({"u.cpp": code, "u.cu": code, "CMakeLists.txt": lines})
    given = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CUDA_ARCHITECTURES=80"]
    run("cmake", "-GNinja", "-B", "c", *given, f"-DCMAKE_CUDA_COMPILER={need('nvcc')}", cwd=user.root)
    run("ninja", "-C", user.root / "c")
    user.write(using("{cmake: v}", "u.cu")).build(*given)
    assert run(user.root / "c/cxx") == run(user.root / "c/cuda") == user.run("app") == project.run("inside")


@pytest.mark.parametrize("libdir", ["lib64", "lib/x86_64-linux-gnu"])
@pytest.mark.parametrize("start", ["prefix=${pcfiledir}/../..\nlibdir=${prefix}/lib", "libdir=${pcfiledir}/../../lib"])
def test_a_projects_own_pc_file_follows_its_library(project, tmp_path, libdir, start):
    own = f"{start}\nName: own\nDescription: own\nVersion: 1\nLibs: -L${{libdir}} -lv\n"
    project.write({"own.pc": own, "v.c": "int v(void) { return 0; }", "u.c": "int v(void); int main() { return v(); }"})
    project.write("""
        targets:
          v: {kind: static_library, sources: v.c, install: true}
          pc: {kind: files, sources: own.pc, install: {to: lib/pkgconfig}}
    """).configure(f"-DCMAKE_INSTALL_LIBDIR={libdir}")
    project.buildpy("install", "--prefix", tmp_path / "to")
    flags = run(need("pkg-config"), "--libs", f"{tmp_path}/to/{libdir}/pkgconfig/own.pc").split()
    run("cc", "u.c", *flags, cwd=project.root)
    assert run(project.root / "a.out") == ""


def test_a_package_names_neither_a_folder_of_the_checkout_nor_a_librarys_version(project, tmp_path):
    need("pkg-config")
    project.write({"dep/d.c": "int d;", "w.c": "extern int d; int w(void) { return d; }"})
    run(
        "sh",
        "-c",
        f"cc -c d.c && ar rc libd.a d.o && cc -shared d.o -o {tmp_path}/libz.so.1.2",
        cwd=project.root / "dep",
    )
    (tmp_path / "libz.so").symlink_to("libz.so.1.2")
    libs = f"-L{project.root}/dep -ld {tmp_path}/libz.so.1.2"
    project.write({"dep/d.pc": f"Name: d\nDescription: d\nVersion: 1\nLibs: {libs}\n"}).write("""
        project: {name: p}
        targets:
          d: {kind: external, find: {pkg_config: d}}
          w: {kind: static_library, sources: w.c, deps: d, install: true}
    """)
    project.env["PKG_CONFIG_PATH"] = str(project.root / "dep")
    project.configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    text = (tmp_path / "to/lib/pkgconfig/p.pc").read_text()
    assert "${prefix}/lib/libd.a" in text and f"{tmp_path}/libz.so" in text.split() and str(project.root) not in text
