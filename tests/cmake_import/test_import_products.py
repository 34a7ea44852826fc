"""`import --check --build` builds both sides and compares what they made. It is the oracle of these tests too."""

import os
import random
import re
import shutil
import sys

import pytest
import random_cmake
from importing import START, configure_cmake, is_alike, recipe
from machine import need
from project import MAIN, Project, run

pytestmark = pytest.mark.slow


def proved(project, *args, folder="cmake-build"):
    """Import a project, and build both sides. Returns the two reports."""
    folder = configure_cmake(project, *args, folder=folder)
    imported = project.buildpy("import", folder)
    return imported, project.buildpy("import", "--check", folder, "--build")


@pytest.mark.parametrize("seed", os.environ.get("BUILDPY_IMPORT_SEEDS", "5 22").split())
def test_a_random_project_builds_alike_and_its_programs_print_the_same(project, seed):
    imported, report = proved(project.write(random_cmake.project(random.Random(int(seed)))))
    assert is_alike(imported) and "Compared 3 verdicts" in report and "Compared 1 build" in report
    run("ninja", "-C", project.root / "cmake-build")
    project.build()
    for name in ("app0", "app1", "app2"):
        assert project.run(name) == run(project.root / "cmake-build" / name)


EVERYTHING = r"""
    file(STRINGS version.h lines REGEX "define V_")
    string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]*([0-9]+)" "\\1.\\2" found "${lines}")
    project(All VERSION ${found} LANGUAGES C ASM)
    enable_testing()
    set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ${CMAKE_SOURCE_DIR}/launch)
    configure_file(about.h.in about.h)
    file(APPEND ${CMAKE_BINARY_DIR}/about.h "#define MORE \"a;b\"\n")
    file(COPY tables DESTINATION data PATTERN *.old EXCLUDE)
    file(WRITE ${CMAKE_BINARY_DIR}/written.txt "for a test\n")
    execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/many.sh "" ${CMAKE_BINARY_DIR}/many)
    file(GLOB many ${CMAKE_BINARY_DIR}/many/*.c)

    add_library(core STATIC core.c word.S ${many})
    add_library(back STATIC back.c)
    target_link_libraries(core PRIVATE back)
    target_link_libraries(back PRIVATE core)
    target_compile_definitions(core INTERFACE FOR_USERS=1 PRIVATE TILE=$ENV{ALL_TILE})
    target_include_directories(core PUBLIC $<BUILD_INTERFACE:${CMAKE_BINARY_DIR}>)
    add_library(plugin MODULE registers.c)
    set_target_properties(plugin PROPERTIES PREFIX "")
    add_library(registry STATIC registers.c)
    add_executable(app app.c)
    target_link_libraries(app core -Wl,--whole-archive registry ${OUTSIDE} -Wl,--no-whole-archive)
    target_link_libraries(app -Wl,-Bstatic resolv -Wl,-Bdynamic)
    add_executable(idle idle.c)
    add_custom_command(TARGET idle POST_BUILD COMMAND strip -N spare $<TARGET_FILE:idle>)
    add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_SOURCE_DIR}/tables beside)
    add_custom_target(note ALL COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/version.h notes/version.txt)

    add_test(NAME app COMMAND app)
    add_test(NAME reads COMMAND cat written.txt data/tables/a.csv beside/a.csv notes/version.txt)
    add_test(NAME crash COMMAND sh -c "kill -SEGV $$")
    add_test(NAME seventy_seven COMMAND sh -c "exit 77")
    add_test(NAME later COMMAND true)
    set_tests_properties(crash PROPERTIES WILL_FAIL ON)
    set_tests_properties(later PROPERTIES DEPENDS crash)
    add_library(wrong OBJECT EXCLUDE_FROM_ALL wrong.c)
    add_test(NAME wrong COMMAND ${CMAKE_COMMAND} --build . --target wrong)
    set_tests_properties(wrong PROPERTIES PASS_REGULAR_EXPRESSION "not a power")
    foreach(name a b c)
      file(WRITE ${CMAKE_BINARY_DIR}/alone/${name}.c "#include <${name}.h>\n")
      list(APPEND alone ${CMAKE_BINARY_DIR}/alone/${name}.c)
    endforeach()
    add_library(alone OBJECT ${alone})
    target_include_directories(alone PRIVATE include)

    include(CMakePackageConfigHelpers)
    install(TARGETS core back app EXPORT targets)
    install(EXPORT targets NAMESPACE all:: FILE all-targets.cmake DESTINATION share/all)
    configure_package_config_file(all-config.cmake.in all-config.cmake INSTALL_DESTINATION share/all)
    write_basic_package_version_file(all-config-version.cmake COMPATIBILITY AnyNewerVersion)
    configure_file(all.pc.in all.pc @ONLY)
    install(FILES ${CMAKE_BINARY_DIR}/all-config.cmake ${CMAKE_BINARY_DIR}/all-config-version.cmake DESTINATION share/all)
    install(FILES ${CMAKE_BINARY_DIR}/all.pc DESTINATION lib/pkgconfig)
    install(PROGRAMS many.sh DESTINATION bin RENAME all-many)
    install(FILES version.h DESTINATION etc PERMISSIONS OWNER_READ GROUP_READ)
    install(DIRECTORY tables DESTINATION share)
    install(CODE "file(CREATE_LINK app \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bin/app2 SYMBOLIC)")
"""
FILES = {
    "version.h": "#define V_MAJOR 3\n#define V_MINOR 14\n",
    "about.h.in": '#define ABOUT "@PROJECT_VERSION@ @All_VERSION_MINOR@"\n',
    "launch": '#!/bin/sh\nexec "$@" -DLAUNCHED=5\n',
    "many.sh": 'test -z "$1" && mkdir -p "$2" && for n in $(seq 21); do echo "int n$n;" > "$2/$n.c"; done\n',
    "core.c": "int back(void); int core(void) { return back() + TILE; }",
    "back.c": "extern int word; int back(void) { return word; }",
    "word.S": '.data\n.globl word\nword: .long LAUNCHED\n.section .note.GNU-stack,"",@progbits\n',
    "registers.c": '#include <stdio.h>\n__attribute__((constructor)) static void r(void) { puts("registered"); }',
    "app.c": '#include <stdio.h>\n#include <about.h>\nint core(void); int main(void) { printf(ABOUT MORE " %d", core()); }',
    "idle.c": "int spare; int main(void) {}",
    "wrong.c": '_Static_assert(0, "not a power of two");',
    "all-config.cmake.in": '@PACKAGE_INIT@\ninclude("${CMAKE_CURRENT_LIST_DIR}/all-targets.cmake")\n'
    'set_and_check(all_TABLES "${PACKAGE_PREFIX_DIR}/share/tables")\nfunction(all_add)\nendfunction()\n',
    "all.pc.in": "prefix=@CMAKE_INSTALL_PREFIX@\nName: all\nDescription: all\nVersion: 1\nLibs: -L${prefix}/lib -lcore\n",
    **dict.fromkeys(("tables/a.csv", "tables/b.old", "include/a.h", "include/b.h", "include/c.h"), ""),
}


def test_what_real_projects_use_is_carried_over_and_stays_alive(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "o.c").write_text(FILES["registers.c"].replace("registered", "outside"))
    run("sh", "-c", "cc -c o.c && ar qc libo.a o.o", cwd=outside)
    project.write({"CMakeLists.txt": START + EVERYTHING, **FILES})
    (project.root / "launch").chmod(0o755)
    (project.root / "tables/latest.csv").symlink_to("a.csv")
    project.env["ALL_TILE"] = "16"
    imported, report = proved(project, f"-DOUTSIDE={outside}/libo.a")
    assert is_alike(imported) and all(f"Compared {each}" in report for each in ("6 verdicts", "1 package"))
    assert "check_headers" in recipe(project) and "compile_error: not a power" in recipe(project)
    shutil.rmtree(project.root / "cmake-build")
    project.env["ALL_TILE"] = "32"
    project.configure(f"-DOUTSIDE={outside}/libo.a")
    project.ninja()
    assert project.run("app") == "registered\noutside\n3.14 14a;b 37" and "no work to do" in project.ninja()
    project.write({"version.h": FILES["version.h"].replace("14", "15"), "tables/a.csv": "new"}).ninja()
    assert "3.15 15" in project.run("app") and (project.out / "beside/a.csv").read_text() == "new"


def test_each_kind_of_product_that_differs_is_named(project):
    script = """
        project(p C)
        enable_testing()
        add_library(core STATIC core.c)
        target_compile_definitions(core INTERFACE FOR_USERS)
        add_custom_command(OUTPUT table.txt COMMAND echo one > table.txt)
        add_executable(app app.c table.txt)
        add_custom_command(TARGET app POST_BUILD COMMAND touch marker)
        add_test(NAME marked COMMAND test -f marker)
        install(TARGETS core EXPORT all)
        install(EXPORT all FILE pConfig.cmake DESTINATION lib/cmake/p)
        install(CODE "file(WRITE \\$ENV{DESTDIR}\\${CMAKE_INSTALL_PREFIX}/by-code 1)")
        set_target_properties(app PROPERTIES C_LINKER_LAUNCHER env)
    """
    project.write({"CMakeLists.txt": START + script, "core.c": "int core;", "app.c": MAIN})
    folder = configure_cmake(project)
    report = project.buildpy("import", folder)
    assert not is_alike(report) and "The builds are alike" not in report
    assert re.search(r"CMakeLists.txt:13:\s+not carried over: install\(CODE\)", report)
    assert re.search(r"CMakeLists.txt:14:\s+not carried over: the property LANG_LINKER_LAUNCHER", report)
    project.buildpy("import", "--check", folder, status=1)
    edits = {"echo one": "echo two", "touch marker": "touch other", "[FOR_USERS]": "[OTHER]"}
    edits["sources: core.c"] = "sources: core.c, defines: core=renamed"
    text = recipe(project)
    for old, new in edits.items():
        assert old in text
        text = (
            text.replace(old, new)
            if "{kind: static" in text or "core.c" not in old
            else text.replace(old, new.replace(", ", "\n    "))
        )
    said = project.write({"buildpy.yaml": text}).buildpy("import", "--check", folder, "--build", status=1)
    for expected in (
        "only CMake defines core (4 B); only buildpy defines renamed (4 B)",
        "only CMake has 'one'; only buildpy has 'two'",
        "marker:\n    only CMake makes it",
        "it has passed under CTest and failed under buildpy",
        "by-code:\n    only CMake has installed it",
        "only CMake gives core with -DFOR_USERS; only buildpy gives core with -DOTHER",
    ):
        assert expected in said


def test_gpu_code_is_compared_and_one_target_keeps_its_own_archs(project):
    script = """
        project(p CUDA)
        add_library(usual STATIC k.cu)
        add_library(pinned OBJECT k.cu)
        set_target_properties(pinned PROPERTIES CUDA_ARCHITECTURES 90-real CUDA_SEPARABLE_COMPILATION ON
          INTERPROCEDURAL_OPTIMIZATION ON)
    """
    kernel = "#ifndef __CUDA_ARCH__\n#undef N\n#endif\nnamespace { __global__ void k(int* x) {\n#ifdef N\n*x = N;\n#endif\n} }"
    project.write({"CMakeLists.txt": START + script, "k.cu": kernel + "\nvoid f() { k<<<1, 1>>>(0); }"})
    folder = configure_cmake(project, f"-DCMAKE_CUDA_COMPILER={need('nvcc')}", "-DCMAKE_CUDA_ARCHITECTURES=80")
    assert is_alike(project.buildpy("import", folder))
    assert all(each in recipe(project) for each in ("default_archs: [80+ptx]", "lto: true", "fixed_archs: [90]"))
    assert "Compared 1 object with CMake's: 1 alike" in project.buildpy("import", "--check", folder, "--build", "usual")
    project.write({"buildpy.yaml": recipe(project) + "defaults: {defines: N=7}\n"})
    said = project.buildpy("import", "--check", folder, "--build", "usual", status=1)
    assert re.search(r"the objects differ in .*for 80", said)


def test_discovered_cases_and_a_stable_python_module(project):
    need("googletest sources")
    script = """
        project(p C CXX)
        enable_testing()
        find_package(GTest REQUIRED)
        include(GoogleTest)
        add_executable(cases cases.cpp)
        target_link_libraries(cases GTest::gtest_main)
        gtest_discover_tests(cases TEST_FILTER good.* PROPERTIES ENVIRONMENT WORD=1)
        gtest_discover_tests(cases TEST_FILTER bad.* DISCOVERY_MODE PRE_TEST)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
        Python_add_library(fast MODULE USE_SABI 3.10 WITH_SOABI fast.c)
    """
    cases = '#include <gtest/gtest.h>\nTEST(good, a) { EXPECT_TRUE(getenv("WORD")); }\nTEST(bad, a) {}\nTEST(bad, b) { FAIL(); }'
    project.write({"CMakeLists.txt": START + script, "cases.cpp": cases, "fast.c": "#include <Python.h>\nint fast;"})
    imported, report = proved(project, f"-DPython_EXECUTABLE={sys.executable}")
    assert is_alike(imported) and "on both sides: 1 failed" in report and "abi3: 3.10" in recipe(project)


def test_link_order_folders_and_relative_names_are_carried_over(project):
    cmake = """
        project(p C)
        enable_testing()
        add_subdirectory(vendored EXCLUDE_FROM_ALL)
        foreach(name a b c)
          add_library(${name} STATIC ${name}.c)
        endforeach()
        target_link_libraries(a PRIVATE c)
        add_executable(app main.c)
        target_link_libraries(app a b)
        add_custom_command(TARGET app POST_BUILD COMMAND cp app app.copy)
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/results)
        add_test(NAME writes COMMAND touch results/one)
        add_test(NAME winner COMMAND app)
        add_executable(other main.c)
        target_link_libraries(other c b a)
        add_test(NAME loser COMMAND other)
        set_tests_properties(loser PROPERTIES WILL_FAIL ON)
        install(TARGETS app)
        install(DIRECTORY DESTINATION var/p)
    """
    files = {"CMakeLists.txt": START + cmake, "vendored/CMakeLists.txt": "add_executable(demo demo.c)"}
    files |= {"vendored/demo.c": "#error", "main.c": "int which(void);\nint main(void) { return which(); }\n"}
    files |= {"a.c": "int a;\n", "b.c": "int which(void) { return 0; }\n", "c.c": "int which(void) { return 1; }\n"}
    imported, report = proved(project.write(files))
    assert is_alike(imported) and "on both sides: 3 passed\n" in report and "Compared 1 built file" in report
    assert "Compared 2 prefix files" in report
    project.write({"buildpy.yaml": re.sub(r"link_first: c\b", "link_first: b", recipe(project))})
    report = project.buildpy("import", "--check", project.root / "cmake-build", status=1)
    assert "only CMake links c before b, and both seem to define which" in report


def test_what_a_recipe_cannot_say_is_a_difference_with_its_place(project):
    cmake = """
        project(p C)
        add_library(b STATIC b.c)
        add_library(plugin MODULE b.c)
        set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY plugins)
        target_compile_definitions(b INTERFACE $<INSTALL_INTERFACE:INSTALLED>)
        target_link_libraries(plugin b)
        set_target_properties(b PROPERTIES ABI 7 EXPORT_PROPERTIES ABI)
        install(TARGETS b EXPORT p)
        install(EXPORT p DESTINATION lib/cmake/p FILE pConfig.cmake)
        install(DIRECTORY ${CMAKE_BINARY_DIR}/doc DESTINATION share OPTIONAL)
        install(FILES b.c DESTINATION src COMPONENT extra EXCLUDE_FROM_ALL)
    """
    folder = configure_cmake(project.write({"CMakeLists.txt": START + cmake, "b.c": "int b;\n"}))
    report = project.buildpy("import", folder).partition("Compared")[2]
    for lost in (
        "its output folder",
        "its EXPORT_PROPERTIES",
        "an installed folder",
        "EXCLUDE_FROM_ALL",
    ):
        assert re.search(rf"CMakeLists.txt:\d+\)?:\n +not carried over: {re.escape(lost)}", report), lost
    assert "b:\n    only CMake gives its users -DINSTALLED" in report
    report = project.buildpy("import", "--check", folder, "--build", status=1)
    assert all(each in report for each in ("b with ABI=7", "its output folder"))


def test_a_file_that_is_named_after_a_binary_lies_beside_it_and_a_built_in_dep_keeps_its_macros(project):
    cmake = """
        project(p C)
        find_package(Threads)
        set_property(TARGET Threads::Threads PROPERTY INTERFACE_COMPILE_DEFINITIONS STATUS=0)
        add_executable(app main.c)
        target_link_libraries(app Threads::Threads)
        add_custom_command(TARGET app POST_BUILD COMMAND objcopy --only-keep-debug $<TARGET_FILE:app> $<TARGET_FILE:app>.debug)
        set_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../plugins)
        install(TARGETS app)
    """
    project.write({"CMakeLists.txt": START + cmake, "main.c": "int main(void) { return STATUS; }\n"})
    assert is_alike(project.buildpy("import", configure_cmake(project)))
    project.build()
    assert (project.out / "bin/app.debug").exists() and b"$ORIGIN/../plugins" in (project.out / "bin/app").read_bytes()


def test_a_download_still_finds_the_projects_headers_after_a_move(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("download")
    (outside / "CMakeLists.txt").write_text("add_library(far STATIC far.c)\n")
    (outside / "far.c").write_text('#include "own.h"\nint far(void) { return OWN; }\n')
    cmake = """
        project(p C)
        include_directories(include)
        include(FetchContent)
        FetchContent_Declare(far GIT_REPOSITORY https://example.com/far GIT_TAG v1)
        FetchContent_MakeAvailable(far)
        add_executable(app main.c)
        target_link_libraries(app far)
    """
    files = {"include/own.h": "#define OWN 0\n", "main.c": "int far(void);\nint main(void) { return far(); }\n"}
    given = f"-DFETCHCONTENT_SOURCE_DIR_FAR={outside}"
    assert is_alike(
        project.buildpy("import", configure_cmake(project.write(files | {"CMakeLists.txt": START + cmake}), given))
    )
    moved = Project(
        shutil.copytree(project.root, tmp_path_factory.mktemp("moved") / "p", ignore=shutil.ignore_patterns("*build"))
    )
    shutil.rmtree(project.root / "include")
    moved.configure(given)
    moved.built()
    assert moved.run("app") == ""
