"""`import --vary` turns differences into conditions, and `import --check` finds differences."""

import random
from itertools import product

import pytest
from importing import START, configure_cmake, import_project, is_alike, recipe
from machine import need
from project import cuda_archs, run

from buildpy.cmake_import.conditions import Conditions
from buildpy.cmake_import.options import Axis, configurations

OPTIONS = """
    project(p VERSION 1.2.3 LANGUAGES C)
    option(FAST "Take the fast path" OFF)
    option(TOOLS "Build the tools" ON)
    option(IDLE "Does nothing" OFF)
    option(OTHER "Is not varied" OFF)
    set(TILE 16 CACHE STRING "The size of a tile")
    set(MODE plain CACHE STRING "How")
    set_property(CACHE MODE PROPERTY STRINGS plain fancy)
    add_library(core core.c)
    set_target_properties(core PROPERTIES VERSION 1.2.3)
    target_compile_definitions(core PUBLIC TILE=${TILE})
    if(FAST)
      target_sources(core PRIVATE fast.c)
    endif()
    if(FAST AND BUILD_SHARED_LIBS OR MODE STREQUAL fancy)
      target_compile_options(core PRIVATE -fno-plt)
    endif()
    enable_testing()
    if(TOOLS)
      add_executable(tool tool.c)
      target_link_libraries(tool core)
      if(FAST)
        add_test(NAME quick COMMAND tool)
      endif()
    endif()
"""
SOURCES = {"core.c": "int core;", "fast.c": "int fast;", "tool.c": "int main(void) { return TILE; }"}


@pytest.mark.slow
def test_options_keep_their_names_and_hold_in_a_combination_that_was_not_tried(project):
    folder = configure_cmake(project.write({"CMakeLists.txt": START + OPTIONS, **SOURCES}))
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    varied = ("FAST", "TOOLS", "IDLE", "BUILD_SHARED_LIBS", "TILE=32", "MODE")
    report = project.buildpy("import", folder, *(f"--vary={each}" for each in varied))
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert is_alike(report) and "IDLE: it changes nothing" in report and "CMakeLists.txt:7: OTHER" in report
    text = recipe(project)
    assert "FAST: {default: false, help: Take the fast path}" in text and "IDLE" not in text and "OTHER" not in text
    unseen = ["-DFAST=ON", "-DBUILD_SHARED_LIBS=ON", "-DTILE=7"]
    assert is_alike(project.buildpy("import", "--check", configure_cmake(project, *unseen, folder="unseen")))
    project.configure(*unseen)
    project.ninja()
    project.run("tool", status=7)
    assert "fast" in run("nm", project.out / "lib/libcore.so.1.2.3")
    assert "choose from plain, fancy" in project.configure("-DMODE=odd", status=2)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("FSAT", "did you mean 'FAST'"),
        ("TILE", "write --vary TILE=a,b"),
        ("FAST=maybe", "'maybe' is not a boolean"),
        ("CMAKE_C_FLAGS=-O1", "CMAKE_C_FLAGS cannot become an option"),
        ("TILE=" + ",".join(map(str, range(200))), "past the limit of 100"),
        ("MODE=broken", "-DMODE=broken: CMake Error"),
    ],
    ids=lambda value: value[:15],
)
def test_what_cannot_vary_is_refused_and_nothing_is_written(project, vary, message):
    script = OPTIONS + "if(MODE STREQUAL broken)\nmessage(FATAL_ERROR no)\nendif()"
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **SOURCES}))
    assert message in project.buildpy("import", folder, "--vary", vary, status=2)
    assert not (project.root / "buildpy.yaml").exists()


@pytest.mark.slow
def test_what_cmake_refused_or_was_never_tried_is_refused_and_git_is_heeded(project):
    script = """
        project(p C)
        option(BY_A "" ON)
        option(BY_B "" OFF)
        if(BY_A AND BY_B)
          message(FATAL_ERROR "choose one")
        endif()
        add_executable(app app.c)
        target_compile_definitions(app PRIVATE $<$<BOOL:${BY_A}>:N=1> $<$<BOOL:${BY_B}>:N=2> $<$<CONFIG:Debug>:SLOW>)
    """
    project.write({"CMakeLists.txt": START + script, "app.c": "int main(void) { return N; }", ".gitignore": "build*"})
    project.commit()
    assert "buildpy.yaml, by .gitignore:1" in import_project(project, vary=["BY_A", "BY_B"])
    assert "CMake did not configure with these options" in project.configure("-DBY_B=ON", status=2)
    assert "looks at the build type" in project.configure("--build-type", "debug", status=2)
    project.configure("-DBY_B=ON", "-DBY_A=OFF")
    project.ninja()
    project.run("app", status=2)


@pytest.mark.slow
def test_a_list_of_archs_gives_selectors_and_filters(project):
    script = """
        set(MY_ARCHS 80 CACHE STRING "The GPUs")
        list(TRANSFORM MY_ARCHS APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
        project(p CUDA)
        add_library(all_gpus any.cu)
        if(80 IN_LIST MY_ARCHS)
          target_sources(all_gpus PRIVATE a_ampere.cu b_ampere.cu)
        endif()
        if(90 IN_LIST MY_ARCHS)
          add_library(hopper hopper.cu)
          set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
        endif()
    """
    files = {f"{name}.cu": f"__global__ void {name}() {{}}" for name in ("any", "a_ampere", "b_ampere", "hopper")}
    project.write({"CMakeLists.txt": START + script, **files})
    assert is_alike(import_project(project, f"-DCMAKE_CUDA_COMPILER={need('nvcc')}", vary=["MY_ARCHS=90"]))
    text = recipe(project)
    assert """{match: "*ampere*", when: 'has_arch("80")'}""" in text and "archs: [90a]" in text
    assert "the import tried only 80 and 80,90 and 90, not 89,90" in project.configure("-DMY_ARCHS=89;90", status=2)
    project.configure("-DMY_ARCHS=90")
    project.ninja()
    assert cuda_archs(project.out / "lib/liball_gpus.a")[0] == {"90"} and "ampere" not in project.commands()
    assert cuda_archs(project.out / "lib/libhopper.a")[0] == {"90a"}


def test_a_condition_holds_in_just_the_configurations_that_it_was_found_for():
    rng = random.Random(1)
    axes = [*(Axis(name, ["OFF", "ON"], is_bool=True) for name in "ABC"), Axis("D", ["x", "y", "z"])]
    tried = configurations(axes)
    assert len(tried) < len(list(product(*(axis.values for axis in axes))))
    for _ in range(300):
        yes = rng.sample(range(len(tried)), rng.randrange(1, len(tried)))
        condition = Conditions(axes, tried).between(yes, range(len(tried)))
        for index, (*switches, d) in enumerate(tried):
            assert bool(eval(condition, {**dict(zip("ABC", switches, strict=True)), "D": "xyz"[d]})) == (index in yes)


CHECKED = """
    project(p C)
    add_library(part OBJECT part.c)
    add_library(core SHARED core.c $<TARGET_OBJECTS:part>)
    set_target_properties(core PROPERTIES VERSION 2.1 SOVERSION 5)
    target_link_options(core PRIVATE LINKER:-z,now)
    target_link_libraries(core PRIVATE m)
    set(SIZE 8)
    configure_file(size.h.in size.h)
    add_executable(app app.c)
    enable_testing()
    add_test(NAME app COMMAND app quick)
    set_tests_properties(app PROPERTIES TIMEOUT 9)
    install(TARGETS core)
"""


@pytest.mark.slow
def test_the_check_names_each_kind_of_difference_and_writes_nothing(project):
    files = {"part.c": "int part;", "core.c": "int core;", "app.c": "int main(void) {}", "size.h.in": "int s = @SIZE@;"}
    folder = configure_cmake(project.write({"CMakeLists.txt": START + CHECKED, **files}))
    assert "import without --check first" in project.buildpy("import", "--check", folder, status=2)
    project.buildpy("import", folder)
    text, before = recipe(project), sorted(project.root.rglob("*"))
    assert is_alike(project.buildpy("import", "--check", folder)) and sorted(project.root.rglob("*")) == before
    edits = {
        ("-z,now", "-z,lazy"): "-Wl,-z,now; only buildpy links -Wl,-z,lazy",
        ("libs: [m]", "libs: []"): "only CMake links -lm",
        ("deps: part", "deps: []"): "only CMake links part.c",
        ("soversion: 5", "soversion: 6"): "its SONAME is libcore.so.5 in CMake and libcore.so.6 in buildpy",
        ("SIZE=8", "SIZE=9"): "only CMake has 'int s = 8;'",
        ("timeout: 9", "timeout: 8"): "only CMake has a timeout of 9",
        ("install: true", "install: false"): "only CMake installs it",
        ("sources: app.c", "sources: [app.c, part.c]"): "only buildpy compiles it",
    }
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    said = project.write({"buildpy.yaml": text}).buildpy("import", "--check", folder, status=1)
    for expected in edits.values():
        assert all(part in said for part in expected.split("; ")), expected


@pytest.mark.slow
def test_the_check_compares_the_symbols_of_libraries_that_both_have_built(project):
    project.write({"CMakeLists.txt": START + "project(p C)\nadd_library(core SHARED core.c)", "core.c": "int kept;"})
    folder = configure_cmake(project)
    run("ninja", "-C", folder)
    project.buildpy("import", folder)
    project.build()
    assert "Compared 1 symbol table with CMake's: 1 alike" in project.buildpy("import", "--check", folder)
    project.write({"core.c": "int other;"}).ninja()
    assert "only CMake exports kept; only buildpy exports other" in project.buildpy(
        "import", "--check", folder, status=1
    )


@pytest.mark.slow
def test_generated_text_follows_the_options_as_cmake_has_it(project):
    script = """
        project(p C)
        option(FAST "" ON)
        option(WIDE "" OFF)
        include(CMakeDependentOption)
        cmake_dependent_option(FASTER "" ON FAST OFF)
        configure_file(a.h.in a.h)
        file(WRITE ${CMAKE_BINARY_DIR}/b.h "enum { OFF, ON = 2, B = ${WIDE} };")
        add_executable(app app.c)
        target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
    """
    files = {
        "a.h.in": "#cmakedefine01 FASTER\n",
        "app.c": "#include <a.h>\n#include <b.h>\nint main() { return FASTER + B; }",
    }
    assert is_alike(
        import_project(project.write({"CMakeLists.txt": START + script, **files}), vary=["FAST", "FASTER", "WIDE"])
    )
    project.configure("-DFAST=OFF", "-DWIDE=ON")
    project.ninja()
    project.run("app", status=2)
