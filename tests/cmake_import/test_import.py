"""`buildpy import` writes recipes that build what a CMake project builds."""

import re
import shutil
from textwrap import dedent

import pytest
from importing import START, configure_cmake, import_project, is_alike, recipe
from machine import need
from project import MAIN, cuda_archs, run

from buildpy.cmake_import import arguments

CUDA = {
    "CMakeLists.txt": START
    + """
        set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
        project(kernels VERSION 2.1.0 LANGUAGES CXX CUDA)
        set(CMAKE_CXX_STANDARD 17)
        set(CMAKE_CUDA_STANDARD 17)
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda> $<$<COMPILE_LANGUAGE:CXX>:-Wall>)
        enable_testing()
        add_subdirectory(src)
        add_subdirectory(tests)
    """,
    "src/CMakeLists.txt": """
        add_library(math STATIC math/twice.cu math/kernel.cu)
        set_target_properties(math PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_include_directories(math PUBLIC ../include)
        target_compile_definitions(math PUBLIC ANSWER=42)
        add_library(hopper STATIC hopper.cu)
        set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
        target_compile_options(hopper PRIVATE -Xcompiler=-Wall,-Wextra "SHELL:-Xptxas -O2")
        add_library(api SHARED api.cpp)
        set_target_properties(api PROPERTIES VERSION 2.1.0 SOVERSION 2)
        target_link_libraries(api PRIVATE hopper)
        install(TARGETS api)
    """,
    "include/math_api.h": "int launch(); int api();",
    "src/math/twice.cu": "__device__ int twice(int x) { return 2 * x; }",
    "src/math/kernel.cu": "__device__ int twice(int);\n__global__ void k(int* x) { *x = twice(*x); }\n"
    "int launch() { return ANSWER; }",
    "src/hopper.cu": "__global__ void h() {}\nint hopper() { return 9; }",
    "src/api.cpp": "int hopper(); int api() { return hopper(); }",
    "tests/CMakeLists.txt": """
        find_package(CUDAToolkit REQUIRED)
        add_executable(sums sums.cpp)
        target_link_libraries(sums PRIVATE math api CUDA::cudart_static)
        add_test(NAME sums COMMAND sums 51)
        set_tests_properties(sums PROPERTIES LABELS "fast;gpu" TIMEOUT 30)
    """,
    "tests/sums.cpp": "#include <cuda_runtime.h>\n#include <cstdlib>\n#include <math_api.h>\n"
    "int main(int, char** v) { return launch() + api() != std::atoi(v[1]) || ANSWER != 42; }",
}


@pytest.mark.slow
def test_a_cuda_project_becomes_recipes_that_build_the_same(project):
    report = import_project(project.write(CUDA), f"-DCMAKE_CUDA_COMPILER={need('nvcc')}")
    assert "Compared 5 compiles with CMake's: 5 alike, 0 not" in report
    assert recipe(project) + recipe(project, "src") + recipe(project, "tests") == dedent("""\
        project: {name: kernels, version: 2.1.0, package: {headers: listed}, default_archs: [80, 90+ptx]}

        include: [src, tests]

        defaults: {std: gnu++17, cuda_flags: [--extended-lambda], cxx_flags: [-Wall]}
        targets:
          math:
            kind: static_library
            sources: [math/twice.cu, math/kernel.cu]
            rdc: true
            public: {include_dirs: [../include], defines: [ANSWER=42]}

          hopper:
            kind: static_library
            sources: hopper.cu
            cuda_flags: [-Xcompiler=-Wall, -Xcompiler=-Wextra, -Xptxas=-O2]
            fixed_archs: [90a]

          api: {kind: shared_library, sources: api.cpp, defines: [api_EXPORTS], version: 2.1.0, deps: hopper, install: true}
        targets:
          sums:
            kind: test
            sources: sums.cpp
            deps: [math, api, "cuda::runtime"]
            args: [51]
            labels: [fast, gpu]
            timeout: 30
            expect: {skip_status: none}
    """)
    project.build()
    project.run("sums", 51)
    assert cuda_archs(project.out / "lib/libapi.so.2.1.0") == ({"90a"}, set())
    assert cuda_archs(project.out / "lib/libmath.a") == ({"80", "90"}, {"90"})


HOST = {
    "CMakeLists.txt": START
    + """
        project(host C CXX)
        option(WITH_EXTRAS "More" OFF)
        if(WITH_EXTRAS)
          add_executable(extra extra.cpp)
        endif()
        set(GREETING hello)
        configure_file(config.h.in generated/config.h)
        add_custom_command(OUTPUT table.txt COMMAND echo table)
        add_library(parts OBJECT parts/a.cpp parts/b.cpp)
        add_library(core STATIC core/one.c core/two.cpp core/three.cpp $<TARGET_OBJECTS:parts>)
        target_include_directories(core PUBLIC ${CMAKE_BINARY_DIR}/generated)
        target_compile_definitions(core PUBLIC "WORDS=\\"a, b: c\\"")
        add_library(inlined INTERFACE)
        target_include_directories(inlined INTERFACE include)
        install(DIRECTORY include/ DESTINATION include)
        add_executable(by_hand EXCLUDE_FROM_ALL unit/x.cpp)
        target_link_libraries(core PUBLIC m inlined)
        set_source_files_properties(core/three.cpp PROPERTIES COMPILE_DEFINITIONS THREE=3)
        enable_testing()
        foreach(name x y z)
          add_executable(unit_${name} unit/${name}.cpp)
          add_test(NAME unit_${name} COMMAND unit_${name})
        endforeach()
        add_executable(tests main.cpp)
        target_link_libraries(tests core)
        add_test(NAME plain COMMAND tests ${CMAKE_SOURCE_DIR}/data.txt "two words")
        add_test(NAME with_env COMMAND tests data.txt "two words" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        set_tests_properties(with_env PROPERTIES ENVIRONMENT "A=1;B=2")
        add_test(NAME script COMMAND sh -c true)
    """,
    "config.h.in": '#define GREETING "@GREETING@"\n',
    "parts/a.cpp": "int a() { return 10; }",
    "parts/b.cpp": "int b() { return 20; }",
    "core/one.c": "int one(void) { return 1; }",
    "core/two.cpp": "int two() { return 2; }",
    "core/three.cpp": "int three() { return THREE; }",
    "core/unlisted.cpp": "never compiled",
    **{f"unit/{name}.cpp": MAIN for name in "xyz"},
    "data.txt": "",
    "include/lib/inlined.h": "",
    "main.cpp": """
        #include <config.h>
        #include <lib/inlined.h>
        #include <stdio.h>
        #include <string.h>
        extern "C" int one();
        int two(), three(), a(), b();
        int main(int, char** v) {
          bool same = !strcmp(GREETING WORDS, "helloa, b: c") && !strcmp(v[2], "two words");
          return !(same && fopen(v[1], "r") && one() + two() + three() + a() + b() == 36);
        }
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_an_imported_project_passes_its_tests_and_the_report_lists_the_rest(project, generator):
    need("make")
    report = import_project(project.write(HOST), generator=generator)
    assert "CMakeLists.txt:4: WITH_EXTRAS" in report and "10 alike, 0 not" in report
    assert "Not carried over" not in report and not (project.root / "cmake_generated").exists()
    text = recipe(project)
    assert '"parts/*.cpp"' in text and "core/*.cpp" not in text and str(project.root) not in text
    assert '"unit_${{ file.stem }}": {kind: test, foreach: "unit/*.cpp"}' in text and "env: {A: 1, B: 2}" in text
    project.build()
    assert "6 passed" in project.buildpy("test")
    assert not (project.out / "bin/by_hand").exists()
    project.buildpy("install", "--prefix", project.root / "prefix")
    assert (project.root / "prefix/include/lib/inlined.h").exists()


@pytest.mark.slow
def test_googletest_is_imported_with_every_compile_alike(project):
    shutil.copytree(need("googletest sources"), project.root, dirs_exist_ok=True)
    report = import_project(project, "-Dgtest_build_samples=ON")
    assert "Compared 18 compiles with CMake's: 18 alike, 0 not" in report
    assert re.search(r"public:.* deps: .*gtest", recipe(project, "googletest"), re.S)
    project.configure("--build-type", "debug")
    project.ninja("sample1_unittest")
    assert "[  PASSED  ] 6 tests" in project.run("sample1_unittest")


def test_a_difference_is_reported_and_no_file_is_replaced(project):
    lists = """
        project(p CXX)
        add_executable(a a.cpp)
        target_include_directories(a PRIVATE first second)
        add_library(b STATIC a.cpp)
        target_include_directories(b PRIVATE second first)
        set(CMAKE_CXX_COMPILE_OBJECT "${CMAKE_CXX_COMPILE_OBJECT} -DBEHIND_THE_API")
        set_property(TARGET b PROPERTY RULE_LAUNCH_COMPILE env)
        include_directories(first second)
        add_subdirectory(sub)
    """
    files = {"CMakeLists.txt": START + lists, "a.cpp": MAIN, "first/x.h": "", "second/x.h": ""}
    project.write({**files, "sub/CMakeLists.txt": "add_executable(c ../a.cpp)", "sub/buildpy.yaml": "mine"})
    configure_cmake(project, "-DCMAKE_BUILD_TYPE=", folder="build")
    assert "so as not to replace" in project.buildpy("import", "build", status=2)
    assert recipe(project, "sub") == "mine" and not (project.root / "buildpy.yaml").exists()
    report = project.write({"sub/buildpy.yaml": None}).buildpy("import", "build")
    assert "BEHIND_THE_API" in recipe(project) and "include_dirs: [second, first]" in recipe(project)
    assert "only CMake starts it with env" in report and "The builds differ" in report
    assert "having no build type" in report
    assert "Next: buildpy configure -B buildpy-out -DCMAKE_BUILD_TYPE=debug && ninja -C buildpy-out" in report


def test_a_folder_that_cmake_has_not_configured_is_refused(project):
    assert "is not a configured CMake build folder" in project.buildpy("import", ".", status=2)


@pytest.mark.parametrize(
    ("language", "words", "archs", "settings"),
    [
        ("cuda", "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90", "80 90-virtual", []),
        ("cuda", "-arch sm_86 -Xcompiler -fPIC,-Wall -dc", "86+ptx", ["cuda_flags -Xcompiler=-Wall", "rdc true"]),
        ("cxx", "-x hip --offload-arch=gfx90a:xnack+ -mllvm -a=1", "gfx90a:xnack+", ["hip_flags -mllvm -a=1"]),
        ("cxx", "-O2 -O3 -DNDEBUG -DA=1 -D A=2 -frtti -fno-rtti", "", ["defines A=2", "cxx_flags -fno-rtti"]),
        ("c", "-O3 -O1 -fvisibility=hidden -I../x", "", ["c_flags -O1", "visibility hidden", "include_dirs /x"]),
    ],
)
def test_arguments_are_read_as_archs_and_settings(language, words, archs, settings):
    found = arguments.read(language, words.split(), "/build", "release")
    assert " ".join(map(str, found.archs)) == archs
    assert [" ".join([key, *given]) for key, given, _ in found.settings] == settings


def test_unity_builds_precompiled_headers_and_sonames_carry_over(project):
    script = """
        project(p CXX)
        add_library(k SHARED a.cpp b.cpp)
        set_target_properties(k PROPERTIES UNITY_BUILD ON VERSION 2.1 SOVERSION 5)
        target_precompile_headers(k PRIVATE <vector>)
        add_library(x STATIC x.cpp)
        add_library(y STATIC x.cpp)
        target_link_libraries(x y)
        target_link_libraries(y x)
        add_executable(app main.cpp)
        target_link_libraries(app k x)
        file(WRITE ${CMAKE_BINARY_DIR}/data.txt 1)
    """
    files = {"a.cpp": "std::vector<int> a;", "b.cpp": "", "x.cpp": "", "main.cpp": MAIN}
    report = import_project(project.write({"CMakeLists.txt": START + script, **files}))
    assert is_alike(report)
    assert "unity" not in recipe(project)
    project.build()
    assert "[libk.so.5]" in run("readelf", "-d", project.out / "lib/libk.so.2.1")


@pytest.mark.slow
def test_a_test_above_a_gpu_backend_runs_with_or_without_a_gpu(project):
    script = """
        project(p CXX CUDA)
        enable_testing()
        add_library(backend SHARED k.cu)
        add_library(front SHARED front.cpp)
        target_link_libraries(front PRIVATE backend)
        add_executable(above main.cpp)
        target_link_libraries(above front)
        add_test(NAME above COMMAND above)
    """
    project.write(
        {"CMakeLists.txt": START + script, "k.cu": "__global__ void k() {}", "front.cpp": "", "main.cpp": MAIN}
    )
    import_project(project, f"-DCMAKE_CUDA_COMPILER={need('nvcc')}", "-DCMAKE_CUDA_ARCHITECTURES=90")
    assert "gpus: optional" in recipe(project)
    project.build()
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "1 passed" in project.buildpy("test")
