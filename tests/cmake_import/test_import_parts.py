"""The import carries over what a project wrote: generators, packages, usage, tests and installs."""

import shutil

import pytest
from importing import START, configure_cmake, import_project, is_alike, recipe
from machine import need
from project import MAIN, Project, run

PRINT = '#include <stdio.h>\n{}\nint main(void) {{ printf("{}", {}); return 0; }}\n'


@pytest.mark.slow
def test_an_edit_of_what_a_file_is_generated_from_reaches_the_program(project):
    script = r"""
        project(gen VERSION 3.1 LANGUAGES C)
        set(WORD "a, b")
        set(HAS_X yes)
        configure_file(config.h.cmake include/config.h)
        add_executable(maker maker.c)
        add_custom_command(OUTPUT made.c made.h COMMAND maker ${CMAKE_SOURCE_DIR}/size.txt > made.c
          COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/proto.txt made.h DEPENDS size.txt proto.txt)
        file(READ note.txt NOTE)
        file(WRITE ${CMAKE_BINARY_DIR}/note.c "const char *notes[1][1] = {{\"${NOTE}\"}};\n")
        execute_process(COMMAND sed s/N/EARLY/ ${CMAKE_SOURCE_DIR}/early.txt OUTPUT_FILE ${CMAKE_BINARY_DIR}/early.h)
        add_library(table STATIC made.c made.h ${CMAKE_BINARY_DIR}/note.c)
        include(GenerateExportHeader)
        generate_export_header(table)
        target_include_directories(table PUBLIC ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/include)
        add_executable(app app.c)
        target_link_libraries(app table)
    """
    headers = "".join(f'#include "{name}.h"\n' for name in ("config", "made", "early", "table_export"))
    files = {
        "CMakeLists.txt": START + script,
        "config.h.cmake": '#cmakedefine01 HAS_X\n#cmakedefine HAS_Y\n#define WORD "${WORD} @PROJECT_VERSION@@NONE@"\n',
        "maker.c": '#include <stdio.h>\nint main(int n, char **v) { printf("int size = %c;", getc(fopen(v[1], "r"))); }',
        "size.txt": "4",
        "proto.txt": "extern int size; extern const char *notes[1][1];",
        "note.txt": "the first text of this note",
        "early.txt": "#define N 1",
        "app.c": PRINT.format(headers, "%s %d %d %s %d", "WORD, HAS_X, size, notes[0][0], EARLY"),
    }
    assert is_alike(import_project(project.write(files)))
    project.build()
    assert project.run("app") == "a, b 3.1 1 4 the first text of this note 1"
    edits = {"size.txt": "5", "note.txt": "second", "early.txt": "#define N 2"}
    project.write({**edits, "config.h.cmake": files["config.h.cmake"].replace("${WORD}", "[${WORD}]")}).ninja()
    assert project.run("app") == "[a, b] 3.1 1 5 second 2"


def test_private_public_and_interface_stay_as_they_were_written(project):
    script = """
        project(usage C)
        add_library(extra SHARED extra.c)
        target_compile_definitions(extra PUBLIC EXTRA)
        add_library(core SHARED core.c)
        add_library(usage::core ALIAS core)
        target_compile_definitions(core PRIVATE MINE PUBLIC BOTH $<$<CONFIG:Debug>:CHECKS> INTERFACE YOURS)
        target_include_directories(core PUBLIC $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/api> $<INSTALL_INTERFACE:include>)
        target_link_libraries(core INTERFACE extra)
        add_library(unused STATIC extra.c)
        target_compile_definitions(unused PUBLIC NOBODY_YET)
        target_link_libraries(unused PRIVATE m)
        add_executable(app app.c)
        target_link_libraries(app usage::core)
    """
    files = {
        "CMakeLists.txt": START + script,
        "api/core.h": "",
        "extra.c": "int extra(void) { return 0; }",
        "core.c": "#if defined YOURS || defined EXTRA || !defined MINE\n#error\n#endif\nint core;",
        "app.c": "#include <core.h>\nint extra(void); int main(void) { return extra() + BOTH - YOURS * EXTRA; }",
    }
    assert is_alike(import_project(project.write(files)))
    text = recipe(project)
    assert (
        "public: {include_dirs: [api], defines: [BOTH]}" in text
        and "interface: {defines: [YOURS], deps: extra}" in text
    )
    assert "public: {defines: [NOBODY_YET]}, libs: [m]}" in text
    project.build()
    project.run("app")
    assert "libextra" not in next(line for line in project.commands("core").splitlines() if "-o lib/libcore" in line)


@pytest.mark.slow
def test_found_and_fetched_packages_become_externals_and_other_paths_options(project, tmp_path_factory):
    need("googletest sources")
    tiny = Project(tmp_path_factory.mktemp("tiny")).write(
        {
            "CMakeLists.txt": START + "project(tiny C)\nadd_library(tiny src/tiny.c)\nadd_executable(demo demo.c)\n"
            "configure_file(n.h.in made/n.h)\ntarget_include_directories(tiny PUBLIC include ${PROJECT_BINARY_DIR}/made)",
            "n.h.in": "#define N 7",
            "src/tiny.c": "#include <n.h>\nint tiny(void) { return N; }",
            "include/tiny.h": 'extern "C" int tiny();',
            "demo.c": "not needed",
        }
    )
    tiny.commit()
    commit = run("git", "rev-parse", "HEAD", cwd=tiny.root).strip()
    far = Project(tmp_path_factory.mktemp("far")).write({"far.h": "#define FAR 7"}).root
    script = f"""
        project(user CXX)
        find_package(GTest REQUIRED)
        find_package(Threads REQUIRED)
        find_path(FAR_INCLUDE far.h HINTS {far})
        include(FetchContent)
        FetchContent_Declare(tiny GIT_REPOSITORY file://{tiny.root} GIT_TAG {commit})
        FetchContent_MakeAvailable(tiny)
        add_executable(app app.cpp)
        target_include_directories(app PRIVATE ${{FAR_INCLUDE}})
        target_link_libraries(app GTest::gtest_main Threads::Threads tiny)
    """
    source = "#include <gtest/gtest.h>\n#include <tiny.h>\n#include <far.h>\nTEST(a, b) { EXPECT_EQ(tiny(), FAR); }"
    report = import_project(project.write({"CMakeLists.txt": START + script, "app.cpp": source}), keep_cmake=True)
    assert is_alike(report) and f"--fetch -DFAR_INCLUDE={far}" in report
    text = recipe(project)
    assert '{cmake: GTest, targets: "GTest::gtest_main"}' in text and "/usr" not in text and str(far) not in text
    project.configure("--fetch", f"-DFAR_INCLUDE={far}")
    project.ninja("app")
    assert "PASSED" in project.run("app")


def test_each_test_has_the_verdict_that_ctest_gives_it(project):
    script = r"""
        project(judged C)
        enable_testing()
        add_executable(say say.c)
        function(judge name)
          add_test(NAME ${name} COMMAND say 3)
          set_tests_properties(${name} PROPERTIES ${ARGN})
        endfunction()
        judge(must_fail WILL_FAIL ON)
        judge(by_pattern PASS_REGULAR_EXPRESSION "one.*{two}")
        judge(wrong_pattern PASS_REGULAR_EXPRESSION three)
        judge(forbidden PASS_REGULAR_EXPRESSION one FAIL_REGULAR_EXPRESSION two)
        judge(off DISABLED ON)
        add_test(NAME launched COMMAND sh -c "! $0 $1" $<TARGET_FILE:say> 1)
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/made)
        add_test(NAME reads COMMAND cat ${CMAKE_BINARY_DIR}/made/data)
        add_test(NAME writes COMMAND ${CMAKE_COMMAND} -E touch ${CMAKE_BINARY_DIR}/made/data)
        set_tests_properties(reads PROPERTIES FIXTURES_REQUIRED data RUN_SERIAL ON)
        set_tests_properties(writes PROPERTIES FIXTURES_SETUP data)
        add_test(NAME by_name COMMAND test say.c = "say.c" -a -d sub WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
    """
    say = '#include <stdio.h>\nint main(int n, char **v) { puts("one\\n{two}"); return v[1][0] - 48; }'
    project.write({"CMakeLists.txt": START + script, "say.c": say, "sub/file": ""})
    report = import_project(project)
    assert is_alike(report) and "reads (CMakeLists.txt:17): the test's RUN_SERIAL" in report
    said = project.buildpy("test", status=1)
    assert "6 passed, 2 failed" in said and "FAILED  say:wrong_pattern" in said and "FAILED  say:forbidden" in said


def test_the_same_files_are_installed_under_the_same_package_names(project):
    script = """
        project(Shapes-Project VERSION 2.0 LANGUAGES CXX)
        add_library(area SHARED area.cpp)
        set_target_properties(area PROPERTIES EXPORT_NAME Area PUBLIC_HEADER include/area.h)
        target_include_directories(area PUBLIC $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/include>)
        install(TARGETS area EXPORT all LIBRARY DESTINATION lib/shapes PUBLIC_HEADER DESTINATION include)
        install(EXPORT all NAMESPACE acme:: FILE ShapesConfig.cmake DESTINATION lib/cmake/Shapes)
        install(DIRECTORY tables DESTINATION share FILES_MATCHING PATTERN "*.csv" PATTERN old EXCLUDE)
        add_subdirectory(vendor EXCLUDE_FROM_ALL)
    """
    files = dict.fromkeys(
        ("include/area.h", "include/inner.h", "tables/a.csv", "tables/b/c.csv", "tables/old/d.csv"), ""
    )
    files |= {
        "tables/e.txt": "",
        "area.cpp": "",
        "vendor/CMakeLists.txt": "install(FILES CMakeLists.txt DESTINATION .)",
    }
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **files}))
    run("ninja", "-C", folder)
    run("cmake", "--install", folder, "--prefix", project.root / "theirs")
    assert is_alike(project.buildpy("import", folder))
    shutil.rmtree(folder)
    project.configure()
    project.buildpy("install", "--prefix", project.root / "ours")

    def listed(name):
        paths = (path for path in (project.root / name).rglob("*") if path.suffix not in ("", ".cmake", ".pc"))
        return sorted(str(path.relative_to(project.root / name)) for path in paths)

    assert listed("ours") == listed("theirs") and len(listed("ours")) == 4
    assert "acme::Area" in "".join(path.read_text() for path in project.root.glob("ours/lib/cmake/Shapes/*"))


def test_globs_stay_globs_and_folders_of_one_program_become_a_family(project):
    script = """
        project(many CXX)
        file(GLOB parts src/*.cpp)
        list(REMOVE_ITEM parts ${CMAKE_SOURCE_DIR}/src/broken.cpp)
        add_library(core ${parts})
        foreach(name one two three)
          add_subdirectory(examples/${name})
        endforeach()
    """
    files = {"CMakeLists.txt": START + script, "src/broken.cpp": "?", **{f"src/{name}.cpp": "" for name in "abcd"}}
    for name in ("one", "two", "three"):
        files[f"examples/{name}/CMakeLists.txt"] = (
            f"add_executable(ex_{name} main.cpp)\ntarget_link_libraries(ex_{name} core)"
        )
        files[f"examples/{name}/main.cpp"] = MAIN
    assert is_alike(import_project(project.write(files)))
    assert 'sources: "src/*.cpp", exclude: src/broken.cpp' in recipe(project)
    assert "matrix: {item: [one, two, three]}" in recipe(project, "examples")
    project.build()
    project.run("ex_three")


def test_flags_that_a_project_took_out_of_its_build_type_stay_out(project):
    script = 'project(p C)\nset(CMAKE_C_FLAGS_RELEASE "")\nadd_executable(app app.c)'
    source = "#if defined NDEBUG || defined __OPTIMIZE__\n#error\n#endif\nint main(void) { return 0; }"
    assert is_alike(import_project(project.write({"CMakeLists.txt": START + script, "app.c": source})))
    project.build()
    project.run("app")


IDIOMS = {
    "a generator that searches its own output's folder": """
        set(CMAKE_INCLUDE_CURRENT_DIR ON)
        add_executable(maker zero.c)
        add_custom_command(OUTPUT gen/t.h COMMAND maker COMMAND sed 's/N/0/' ${CMAKE_SOURCE_DIR}/*.txt.in > gen/t.h)
        add_executable(app includes.c gen/t.h)
    """,
    "an object that a command makes": """
        add_custom_command(OUTPUT f.o COMMAND cc -c ${CMAKE_SOURCE_DIR}/f.c -o f.o VERBATIM)
        add_executable(app calls.c f.o)
    """,
    "objects among the libraries": """
        add_library(f OBJECT f.c)
        add_library(brings INTERFACE)
        target_link_libraries(brings INTERFACE $<TARGET_OBJECTS:f>)
        add_executable(app calls.c)
        target_link_libraries(app brings)
    """,
    "a copied folder, and tests that name one another": """
        file(COPY data DESTINATION .)
        add_executable(app zero.c)
        add_executable(other zero.c)
        add_test(NAME op* COMMAND sh -c "cat data/x")
        add_test(NAME op/ COMMAND other $<TARGET_FILE:app>)
        add_test(NAME op? COMMAND app $<TARGET_FILE:other>)
        add_test(NAME only_debug COMMAND false CONFIGURATIONS Debug)
    """,
    "a configured script": """
        add_executable(app zero.c)
        set(PROGRAM ${CMAKE_BINARY_DIR}/app)
        configure_file(run.sh.in run.sh FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
        add_test(NAME script COMMAND ${CMAKE_BINARY_DIR}/run.sh)
    """,
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_builds_and_passes(project, idiom):
    script = f"project(p C)\nenable_testing(){IDIOMS[idiom]}add_test(NAME app COMMAND app)"
    files = {"zero.c": "int main(void) { return 0; }", "f.c": "int f(void) { return 0; }", "data/x": ""}
    files |= {"calls.c": "int f(void); int main(void) { return f(); }", "run.sh.in": "#!/bin/sh\n@PROGRAM@\n"}
    files |= {"includes.c": '#include "gen/t.h"', "t.txt.in": "int main(void) { return N; }"}
    assert is_alike(import_project(project.write({"CMakeLists.txt": START + script, **files})))
    project.build()
    assert f"{script.count('add_test') - script.count('Debug')} passed" in project.buildpy("test")


@pytest.mark.slow
def test_a_check_that_builds_leaves_every_file_of_the_user_as_it_was(project):
    script = """
        project(p C)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)
        configure_file(folder.in ${CMAKE_SOURCE_DIR}/.editor/folder)
        configure_file(folder.in ${CMAKE_SOURCE_DIR}/cmake-build/folder)
        file(REMOVE_RECURSE ${CMAKE_SOURCE_DIR}/old gone.txt)
        add_executable(app app.c)
        add_custom_command(TARGET app POST_BUILD COMMAND cp $<TARGET_FILE:app> ${CMAKE_SOURCE_DIR}/copy)
        execute_process(COMMAND ln -sf ${CMAKE_BINARY_DIR}/db.json ${CMAKE_SOURCE_DIR}/db.json)
    """
    files = {"folder.in": "@CMAKE_BINARY_DIR@", "app.c": "char large[1 << 21] = {1};\nint main(void) { return 0; }"}
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **files}))
    mine = {".editor/folder": "a", "cmake-build/folder": "b", "old/sub/notes": "c", "gone.txt": "d", "copy": "e"}
    project.write(mine := mine | {"bin/app": "f" * (1 << 21)})
    project.buildpy("import", folder)
    assert "CMakeCache" not in recipe(project)
    assert "Comparing what they made" in project.buildpy("import", "--check", folder, "--build", status=None)
    assert {name: (project.root / name).read_text() for name in mine} == mine
    assert (project.root / "db.json").readlink() == folder / "db.json"


@pytest.mark.slow
def test_a_command_that_runs_nvcc_works_with_condas_layout(project):
    """There, the nvcc below the toolkit's folder finds no header."""
    script = """
        project(p CXX CUDA)
        add_custom_command(OUTPUT k.ptx COMMAND ${CMAKE_CUDA_COMPILER} -ptx ${CMAKE_SOURCE_DIR}/k.cu -o k.ptx)
        add_custom_target(ptx ALL DEPENDS k.ptx)
        add_library(host STATIC host.cpp)
    """
    nvcc = need("nvcc 12")
    project.write({"CMakeLists.txt": START + script, "k.cu": "__global__ void kernel() {}", "host.cpp": ""})
    import_project(project, f"-DCMAKE_CUDA_COMPILER={nvcc}", keep_cmake=True)
    project.build("--nvcc", nvcc)
    assert ".entry" in next(project.out.rglob("k.ptx")).read_text()


def test_only_sources_that_may_run_code_before_main_must_keep_their_order(project):
    names = ["y.cpp", "x.cpp", *(f"plain/p{number}.cpp" for number in range(8, 0, -1))]
    files = dict.fromkeys(names, "") | {name: f"int f(); int {name[0]} = f();" for name in names[:2]}
    script = f"project(p CXX)\nadd_library(a STATIC {' '.join(names)})"
    assert is_alike(import_project(project.write({"CMakeLists.txt": START + script, **files}), keep_cmake=True))
    assert '[y.cpp, x.cpp, "plain/*.cpp"]' in recipe(project)
    project.write(recipe(project).replace("y.cpp, x.cpp", "x.cpp, y.cpp"))
    assert "linked in another order" in project.buildpy("import", "--check", configure_cmake(project), status=1)


def test_what_a_program_writes_into_the_sources_while_cmake_configures_is_put_back(project):
    script = """
        project(p C)
        option(FAST "" OFF)
        execute_process(COMMAND sh gen.sh ${FAST} OUTPUT_FILE first.h WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        add_executable(app app.c)
    """
    files = {"gen.sh": "echo // $1; cd sub; echo // $1 > new; mv new second.h", "sub/second.h": "", "app.c": MAIN}
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **files}))
    project.status_of("import", folder, "--vary", "FAST")
    assert "app.c" in recipe(project)
    assert {(project.root / name).read_text() for name in ("first.h", "sub/second.h")} == {"// OFF\n"}


def test_what_cmake_writes_into_the_sources_is_put_back(project):
    script = """
        project(p C)
        option(ON_TOO "" OFF)
        configure_file(paths.h.in ${CMAKE_SOURCE_DIR}/include/p/paths.h)
        file(CREATE_LINK ${CMAKE_BINARY_DIR}/db.json ${CMAKE_SOURCE_DIR}/db.json SYMBOLIC)
        add_executable(app app.c)
        target_include_directories(app PRIVATE include)
    """
    files = {"paths.h.in": "// @CMAKE_BINARY_DIR@\n#cmakedefine01 ON_TOO\n"}
    files["app.c"] = "#include <p/paths.h>\nint main(void) { return ON_TOO; }"
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **files}))
    header = project.root / "include/p/paths.h"
    before = header.read_text(), header.stat().st_mtime_ns
    report = project.buildpy("import", folder, "--vary", "ON_TOO")
    assert is_alike(report) and "delete CMake's copy" in report
    assert (header.read_text(), header.stat().st_mtime_ns) == before
    assert (project.root / "db.json").readlink() == folder / "db.json"
    header.unlink()
    project.configure("-DON_TOO=ON")
    project.ninja()
    project.run("app", status=1)
