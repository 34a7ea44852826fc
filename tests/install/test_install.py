"""An installed tree serves CMake and pkg-config users after it is moved and its build folder and sources are gone."""

import os
import shlex
import shutil

import pytest
from machine import need
from project import MAIN, Project, run

from buildpy.system import gpus

HOST = {
    "buildpy.yaml": """
        project: {name: shapes, version: 1.2.0}
        targets:
          config: {kind: command, render: config.h.in}
          base: {kind: static_library, sources: base.cpp, link_flags: [-Xlinker, --wrap=getpid]}
          hidden: {kind: shared_library, sources: hidden.cpp, version: 3.1}
          inlined: {kind: header_library, public: {include_dirs: inlined, std: c++20}}
          square:
            kind: static_library
            sources: square.cpp
            deps: base
            install: true
            public:
              include_dirs: include
              defines: {MOTTO: '"a b;c, $<d> #e"'}
              deps: [config, inlined, threads]
          circle:
            kind: shared_library
            sources: circle.cpp
            version: 1.2.0
            deps: hidden
            headers: api/circle.h
            install: {component: round}
          plugin: {kind: static_library, sources: plugin.cpp, whole_archive: true, install: true}
          tool: {kind: executable, sources: tool.cpp, deps: [circle, base], install: {component: tools}}
          unlisted: {kind: executable, sources: unlisted.cpp}
    """,
    "config.h.in": '#define VERSION "@PROJECT_VERSION@"\n',
    "base.cpp": 'extern "C" int __real_getpid(); int base() { return __real_getpid() > 0 ? 2 : 0; }',
    "hidden.cpp": "int hidden() { return 3; }",
    "square.cpp": "int base(); int square() { return base() * base(); }",
    "circle.cpp": "int hidden(); int circle() { return hidden(); }",
    "plugin.cpp": '#include <cstdio>\nstatic int registered = std::printf("plugin ");',
    "include/shapes/square.h": '#include "config.h"\n#include "one.h"\nint square();',
    "include/notes.txt": "",
    "inlined/one.h": "consteval int one() { return 1; }",
    "api/circle.h": "int circle();",
    "api/private.h": "",
    "tool.cpp": "int circle(); int main() { return circle() - 3; }",
    "unlisted.cpp": "this is never compiled",
}
USER = """
    #include <cstdio>
    #include <circle.h>
    #include <shapes/square.h>
    int main() { std::printf("%d %s %s", square() + circle() + one(), VERSION, MOTTO); }
"""
PRINTED = "plugin 8 1.2.0 a b;c, $<d> #e"
SMALL = {
    "buildpy.yaml": "targets: {tool: {kind: executable, sources: tool.cpp, install: true}}",
    "tool.cpp": MAIN,
}


def tree(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def install_and_move(folder, files, *configure):
    project = Project(folder / "project").write(files)
    project.configure(*configure)
    project.buildpy("install", "--prefix", folder / "first")
    shutil.rmtree(project.root)
    return (folder / "first").rename(folder / "moved")


def cmake_build(folder, prefix, files, *args, status=0):
    Project(folder).write(files)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_MAKE_PROGRAM={need('ninja')}", *args]
    output = run(need("cmake"), "-S", folder, "-B", folder / "out", "-GNinja", *options, status=status)
    if status == 0:
        run(need("ninja"), "-C", folder / "out")
    return output


def pkg_config(prefix, *args):
    return run(need("pkg-config"), *args, env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("shapes"), HOST)


def test_the_tree_holds_what_is_listed_and_what_that_needs(shapes):
    assert tree(shapes) == {
        "bin/tool",
        *(f"include/{name}" for name in ("shapes/square.h", "circle.h", "config.h", "one.h")),
        *(f"lib/lib{name}" for name in ("base.a", "square.a", "plugin.a", "hidden.so.3.1", "hidden.so.3")),
        *(f"lib/libcircle.so{version}" for version in ("", ".1", ".1.2.0")),
        *(f"lib/cmake/shapes/shapes{name}.cmake" for name in ("Config", "ConfigVersion")),
        *(f"lib/pkgconfig/shapes{name}.pc" for name in ("", "-square", "-circle", "-plugin")),
    }
    assert os.readlink(shapes / "lib/libcircle.so") == "libcircle.so.1"
    run(shapes / "bin/tool")


def test_cmake_finds_the_package_and_checks_its_version(shapes, tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(user CXX)
        find_package(shapes 2.0 QUIET)
        find_package(shapes 1.3 QUIET)
        if(TARGET shapes::square)
          message(FATAL_ERROR "a version that is not installed was found")
        endif()
        find_package(shapes 1.1 REQUIRED)
        find_package(shapes REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user PRIVATE shapes::square shapes::circle shapes::plugin)
        add_custom_target(use_tool ALL shapes::tool)
    """
    cmake_build(tmp_path, shapes, {"CMakeLists.txt": lists, "user.cpp": USER})
    assert run(tmp_path / "out/user") == PRINTED


def test_pkg_config_gives_the_whole_project_or_one_library(shapes, tmp_path):
    Project(tmp_path).write({"user.cpp": USER})
    flags = shlex.split(pkg_config(shapes, "--cflags", "--libs", "shapes"))
    run("c++", "-std=c++20", "user.cpp", *flags, f"-Wl,-rpath,{shapes}/lib", "-o", "user", cwd=tmp_path)
    assert run(tmp_path / "user") == PRINTED
    assert pkg_config(shapes, "--modversion", "shapes") == "1.2.0\n"
    assert pkg_config(shapes, "--libs-only-l", "shapes-circle").split() == ["-lcircle"]


def test_components_are_built_and_installed_apart(project, tmp_path):
    prefix = tmp_path / "prefix"
    project.write(HOST).configure("--prefix", prefix)
    project.buildpy("install", "--component", "tools")
    libraries = ("circle.so.1", "circle.so.1.2.0", "hidden.so.3", "hidden.so.3.1")
    assert tree(prefix) == {"bin/tool", *(f"lib/lib{name}" for name in libraries)}
    assert not (project.out / "lib/libsquare.a").exists()
    project.buildpy("install", "--component", "round")
    assert "square" not in pkg_config(prefix, "--libs", "shapes")
    project.buildpy("install", "--component", "default")
    assert all(name in pkg_config(prefix, "--libs", "shapes") for name in ("square", "circle"))
    assert "did you mean 'tools'?" in project.buildpy("install", "--component", "tool", status=2)


@pytest.mark.slow
def test_ninja_install_stages_under_destdir_and_rewrites_only_what_changed(project, tmp_path):
    project.write(SMALL).configure(f"-DCMAKE_INSTALL_PREFIX={tmp_path}/opt")
    project.env["DESTDIR"] = str(tmp_path / "stage")
    staged = f"{tmp_path}/stage{tmp_path}/opt/bin/tool"
    assert f"Installed {staged}" in project.ninja("install")
    assert f"Unchanged {staged}" in project.ninja("install")
    assert not (tmp_path / "opt").exists()
    project.write({"tool.cpp": "int main() { return 4; }"}).ninja("install")
    run(staged, status=4)


def test_install_follows_an_edited_recipe(project, tmp_path):
    project.write(SMALL).configure()
    project.write("targets: {other: {kind: executable, sources: tool.cpp, install: true}}")
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert tree(tmp_path / "prefix") == {"bin/other"}


def test_no_link_leads_a_write_outside_the_prefix(project, tmp_path):
    prefix, outside = tmp_path / "prefix", tmp_path / "outside"
    project.write(SMALL).build()
    Project(outside).write({"tool": "precious"})
    prefix.mkdir()
    (prefix / "bin").symlink_to(outside)
    assert "leads outside the prefix" in project.buildpy("install", "--prefix", prefix, status=2)
    (prefix / "bin").unlink()
    (prefix / "bin").mkdir()
    (prefix / "bin/tool").symlink_to(outside / "tool")
    project.buildpy("install", "--prefix", prefix)
    assert (outside / "tool").read_text() == "precious"
    run(prefix / "bin/tool")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("{kind: executable, sources: tool.cpp}", "there is nothing to install"),
        ("{kind: executable, sources: tool.cpp, install: true, headers: a/x.h}", "has not been built"),
        ("{kind: header_library, install: true, headers: [a/x.h, b/x.h]}", "would both be include/x.h"),
    ],
)
def test_a_refused_install_writes_nothing(project, tmp_path, target, message):
    project.write({**SMALL, "a/x.h": "", "b/x.h": ""}).write(f"targets: {{tool: {target}}}").configure()
    assert message in project.buildpy("install", "--no-build", "--prefix", tmp_path / "prefix", status=2)
    assert not (tmp_path / "prefix").exists()


def test_defaults_install_only_the_kinds_that_can_be_and_an_overlay_comes_along(tmp_path):
    recipe = """
        project: {name: p}
        defaults: {install: true}
        targets:
          objects: {kind: object_library, sources: a.cpp}
          tool: {kind: executable, sources: tool.cpp, deps: [objects, vendored]}
          vendored: {kind: external, find: {path: vendor, recipe: vendor.yaml}}
    """
    files = {
        "buildpy.yaml": recipe,
        "vendor.yaml": "targets: {v: {kind: shared_library, sources: v.cpp}}",
        "vendor/v.cpp": "int v() { return 5; }",
        "a.cpp": "",
        "tool.cpp": "int v(); int main() { return v(); }",
    }
    prefix = install_and_move(tmp_path, files)
    assert tree(prefix) == {"bin/tool", "lib/vendored/libv.so"}
    run(prefix / "bin/tool", status=5)


KERNEL = """
    __device__ int twice(int x) BODY
    static __global__ void kernel(int* x) { *x = twice(*x); }
    int doubled(int x) {
      int* on_device;
      if (cudaMalloc(&on_device, sizeof x) != cudaSuccess) return -1;
      cudaMemcpy(on_device, &x, sizeof x, cudaMemcpyHostToDevice);
      kernel<<<1, 1>>>(on_device);
      return cudaMemcpy(&x, on_device, sizeof x, cudaMemcpyDeviceToHost) == cudaSuccess ? x : -2;
    }
"""
CUDA = {
    "buildpy.yaml": """
        project: {name: kernels, version: 1.0.0}
        templates:
          library: {kind: static_library, sources: whole.cu, install: true, public: {include_dirs: include}}
        targets:
          static: {extends: library}
          shared: {extends: library, kind: shared_library}
          math: {kind: static_library, sources: math.cu, rdc: true}
          rdc: {kind: static_library, sources: split.cu, rdc: true, deps: math, install: true, headers: include/*.h}
    """,
    "include/kernels.h": "int doubled(int x);",
    "whole.cu": KERNEL.replace("BODY", "{ return 2 * x; }"),
    "split.cu": KERNEL.replace("BODY", ";"),
    "math.cu": "__device__ int twice(int x) { return 2 * x; }",
}
CUDA_USERS = {
    "user.cpp": '#include <cstdio>\n#include <kernels.h>\nint main() { std::printf("%d", doubled(21)); }',
    "user.cu": """
        #include <cstdio>
        #include <kernels.h>
        __device__ int twice(int x);
        __managed__ int value = 0;
        __global__ void own(int x) { value = twice(x); }
        int main() {
          int half = doubled(3);
          if (half < 0) return std::printf("%d", half) < 0;
          own<<<1, 1>>>(half + 15);
          cudaDeviceSynchronize();
          std::printf("%d", value);
        }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(user CXX)
        find_package(kernels 1.0 REQUIRED)
        foreach(kind static shared rdc)
          add_executable(cmake_${kind} user.cpp)
          target_link_libraries(cmake_${kind} PRIVATE kernels::${kind})
        endforeach()
        enable_language(CUDA)
        add_executable(cmake_device user.cu)
        set_target_properties(cmake_device PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_link_libraries(cmake_device PRIVATE kernels::rdc)
    """,
    "Makefile": (
        b"all: out/make_static out/make_shared out/make_rdc out/make_device\n"
        b"out/make_device: user.cu\n"
        b"\t$(NVCC) -rdc=true $< $$(pkg-config --cflags --libs kernels-rdc) -o $@\n"
        b"out/make_%: user.cpp\n"
        b"\t$(CXX) $< $$(pkg-config --cflags --libs kernels-$*) -o $@ "
        b"-Wl,-rpath,$$(pkg-config --variable=libdir kernels)\n"
    ),
}


@pytest.fixture(scope="module")
def cuda_users(tmp_path_factory):
    nvcc, folder = need("nvcc"), tmp_path_factory.mktemp("cuda")
    arch = next((gpu.arch for gpu in gpus.visible() if gpu.variable.startswith("CUDA")), 80)
    prefix = install_and_move(folder, CUDA, "--archs", arch)
    cmake_build(
        folder / "user", prefix, CUDA_USERS, f"-DCMAKE_CUDA_COMPILER={nvcc}", f"-DCMAKE_CUDA_ARCHITECTURES={arch}"
    )
    need("pkg-config")
    make = [need("make"), f"NVCC={nvcc} -arch=sm_{arch}"]
    run(*make, cwd=folder / "user", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    kinds = ("static", "shared", "rdc", "device")
    return [folder / f"user/out/{tool}_{kind}" for tool in ("cmake", "make") for kind in kinds]


@pytest.mark.slow
def test_cmake_and_make_link_installed_cuda_libraries(cuda_users):
    assert [run(program, env={"CUDA_VISIBLE_DEVICES": ""}) for program in cuda_users] == ["-1"] * 8


def test_installed_cuda_libraries_run_their_kernels_on_a_gpu(request):
    need("gpu")
    assert [run(program) for program in request.getfixturevalue("cuda_users")] == ["42"] * 8


@pytest.mark.slow
def test_a_host_compiler_links_an_installed_hip_library_with_rdc(tmp_path):
    need("hipcc")
    header = "#include <hip/hip_runtime.h>\n__device__ int twice(int x)"
    files = {
        "buildpy.yaml": "project: {name: amd}\ntargets: {k: {kind: static_library, sources: '*.hip', rdc: 1, install: 1}}",
        "math.hip": header + " { return 2 * x; }",
        "k.hip": header + ";\n__global__ void kernel(int* x) { *x = twice(*x); }\nint answer() { return 7; }",
    }
    prefix = install_and_move(tmp_path, files, "--archs", "gfx90a")
    (tmp_path / "user.cpp").write_text("int answer(); int main() { return answer(); }")
    run("c++", "user.cpp", *pkg_config(prefix, "--libs", "amd").split(), "-o", "user", cwd=tmp_path)
    run(tmp_path / "user", status=7)


def test_flags_that_repeat_a_word_reach_the_users_of_both_packages(project, tmp_path):
    project.write({"a.c": "int a(void) { return 0; }"}).write("""
        project: {name: p}
        targets:
          a:
            kind: static_library
            sources: a.c
            install: true
            link_flags: [-Xlinker, --defsym=one=0, -Xlinker, --defsym=two=0]
            public: {host_flags: [--param, max-unroll-times=2, --param, max-inline-insns-auto=9, "-DSAID=\\"x y\\""]}
    """).configure()
    project.buildpy("install", "--prefix", prefix := tmp_path / "prefix")
    user = {"u.c": "extern char one, two;\nchar* both[] = {&one, &two};\nint main(void) { return sizeof SAID - 4; }"}
    user["CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.18)\nproject(u C)\nfind_package(p REQUIRED)\n"
        "add_executable(u u.c)\ntarget_link_libraries(u p::a)"
    )
    cmake_build(folder := tmp_path / "user", prefix, user)
    run("cc", "u.c", "-o", "u", *shlex.split(pkg_config(prefix, "--cflags", "--libs", "p")), cwd=folder)
    assert run(folder / "u") == run(folder / "out/u") == ""


@pytest.mark.slow
def test_a_user_can_link_either_of_two_libraries_that_clash_but_not_both(project, tmp_path):
    need("nvcc")
    source = "template <class T> __global__ void k(T*) {}\nstruct Op { virtual void run() { k<int><<<1, 1>>>(0); } };\n"
    project.write({"k.cu": source + 'extern "C" void* MAKE() { return new Op; }'}).write("""
        project: {name: p}
        targets:
          "k${{ a }}":
            {kind: static_library, matrix: {a: [80, 90]}, archs: "${{ a }}", sources: k.cu, install: true,
             defines: {MAKE: "make${{ a }}"}}
    """).configure("--archs", "80,90")
    project.buildpy("install", "--prefix", prefix := tmp_path / "prefix")
    user = {"u.c": "void* make80(void);\nint main(void) { return !make80(); }"}
    user["CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.18)\nproject(u C)\nfind_package(p REQUIRED)\nadd_executable(u u.c)\n"
        "target_link_libraries(u p::k80)\nadd_executable(both EXCLUDE_FROM_ALL u.c)\n"
        "target_link_libraries(both p::k80 p::k90)"
    )
    cmake_build(folder := tmp_path / "user", prefix, user)
    refusal = "cannot be linked together: 'vtable for Op' leads to a kernel"
    assert refusal in run(need("ninja"), "-C", folder / "out", "both", status=1)
    for linker in ("bfd", "gold"):
        link = ("cc", "u.c", f"-fuse-ld={linker}")
        run(*link, *shlex.split(pkg_config(prefix, "--libs", "p-k80")), cwd=folder)
        assert refusal in run(*link, *shlex.split(pkg_config(prefix, "--libs", "p")), cwd=folder, status=1)
