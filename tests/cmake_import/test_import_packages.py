"""The installed package gives its users what CMake's export gives them, or the import says that it does not."""

import json
import os
import shlex

import pytest
from importing import START, configure_cmake, recipe
from machine import need
from project import run

pytestmark = pytest.mark.slow
FILES = {
    **dict.fromkeys(("include/p/a.h", "inner/b.h"), ""),
    "a.c": "int a(void) { return 0; }",
    "b.c": "int b(void) { return 0; }",
    "app.c": "#include <p/a.h>\nint main(void) { return 0; }",
}
EXPORT = """
    install(EXPORT all FILE pConfig.cmake NAMESPACE p:: DESTINATION lib/cmake/p)
"""


def write(project, script, *args):
    script = script.replace("BUILD(", "$<BUILD_INTERFACE:").replace("INSTALL(", "$<INSTALL_INTERFACE:")
    script = script.replace("HERE", "${CMAKE_SOURCE_DIR}")
    return configure_cmake(project.write({"CMakeLists.txt": f"{START}project(p C)\n{script}{EXPORT}", **FILES}), *args)


def given_to_users(project, prefix, names):
    """The flags and libraries that CMake gives a program for each of a package's targets."""
    script = "project(user C)\nfind_package(p REQUIRED)\n"
    script += "".join(f"add_executable({it} ../app.c)\ntarget_link_libraries({it} p::{it})\n" for it in names)
    project.write({"user/CMakeLists.txt": START + script})
    out = prefix.with_name(f"{prefix.name}-user")
    run(need("cmake"), "-S", project.root / "user", "-B", out, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("ninja", "-C", out)
    found = {name: set() for name in names}
    for entry in json.loads(run("ninja", "-C", out, "-t", "compdb")):
        if (name := entry["output"].removeprefix("CMakeFiles/").partition(".")[0]) in found:
            words = shlex.split(entry["command"].replace(str(prefix), "PREFIX"))
            found[name] |= {os.path.normpath(word) for word in words} - {"-lstdc++", "-lm"}
    return found


def test_the_package_gives_the_install_interface_and_the_build_keeps_the_build_interface(project):
    script = """
        add_library(strict INTERFACE)
        target_compile_options(strict INTERFACE -Wall -Werror)
        target_compile_definitions(strict INTERFACE STRICT)
        add_library(helper STATIC b.c)

        add_library(leaky STATIC a.c)
        target_include_directories(leaky PUBLIC BUILD(HERE/include> BUILD(HERE/include/p> INSTALL(include>)
        target_link_libraries(leaky PUBLIC $<BUILD_INTERFACE:strict>)
        target_compile_definitions(leaky PUBLIC BUILD(IN_TREE> BOTH)
        target_compile_options(leaky INTERFACE BUILD(-Wextra>)
        target_link_options(leaky INTERFACE BUILD(LINKER:-z,now>)

        add_library(moved SHARED a.c)
        target_include_directories(moved PUBLIC BUILD(HERE/include> INSTALL(include/p-1>)
        target_link_libraries(moved PUBLIC BUILD(helper> BUILD(util>)

        add_library(headers INTERFACE)
        target_include_directories(headers INTERFACE BUILD(HERE/include> INSTALL(include/p-1>)
        target_link_libraries(headers INTERFACE BUILD(strict> BUILD(helper>)

        add_library(two STATIC a.c)
        target_include_directories(two PUBLIC BUILD(HERE/include>)
        target_compile_definitions(two INTERFACE INSTALL(INSTALLED>)
        install(TARGETS two EXPORT all INCLUDES DESTINATION include include/p-1)

        add_library(behind STATIC b.c)
        target_include_directories(behind PUBLIC BUILD(HERE/inner>)
        target_link_libraries(behind PUBLIC moved)

        foreach(name leaky moved headers behind)
          add_executable(${name}_app app.c)
          target_link_libraries(${name}_app ${name})
          install(TARGETS ${name} EXPORT all)
        endforeach()
        install(DIRECTORY include/ DESTINATION include)
        install(DIRECTORY include/ DESTINATION include/p-1)
    """
    folder = write(project, script)
    report = project.buildpy("import", folder)
    assert "Compared 5 exported targets with CMake's: 5 alike" in report and "The builds are alike" in report, report
    run("ninja", "-C", folder)
    run(need("cmake"), "--install", folder, "--prefix", theirs := project.root / "theirs")
    assert "The builds are alike" in project.buildpy("import", "--check", folder, "--build")
    project.configure()
    project.buildpy("install", "--prefix", ours := project.root / "ours")
    names = ("leaky", "moved", "headers", "two", "behind")
    assert given_to_users(project, ours, names) == given_to_users(project, theirs, names)

    project.write({"buildpy.yaml": recipe(project).replace("INSTALLED", "OTHER")})
    report = project.buildpy("import", "--check", folder, status=1)
    assert "p::two:\n    only CMake gives its users -DINSTALLED; only buildpy gives its users -DOTHER" in report


def test_what_no_recipe_can_give_the_package_is_a_difference(project):
    cases = {
        "target_compile_definitions(@ INTERFACE INSTALL(LATER>)": "only CMake gives its users -DLATER",
        "target_compile_options(@ INTERFACE INSTALL(-Wall>)": "only CMake gives its users -Wall for c",
        "target_include_directories(@ INTERFACE INSTALL(share>)": "only CMake gives its users -Ishare",
        "target_link_libraries(@ INTERFACE INSTALL(util>)": "only CMake gives its users -lutil",
        "target_link_options(@ INTERFACE INSTALL(-Wl,-z,now>)": "only CMake gives its users -Wl,-z,now",
        "target_link_libraries(@ INTERFACE INSTALL(OpenMP::OpenMP_C>)": "only CMake gives its users the dep openmp",
        "target_link_libraries(@ PRIVATE BUILD(helper>)": "only buildpy gives its users -lhelper",
        "target_compile_definitions(@ INTERFACE INSTALL($<MAKE_C_IDENTIFIER:x>>)": "only CMake gives its users an expr",
    }
    script = "find_package(OpenMP)\nadd_library(helper STATIC b.c)\nadd_executable(app b.c)\n"
    for at, line in enumerate(cases):
        lines = f"add_library(@ STATIC a.c)\n{line}\ntarget_link_libraries(app @)\ninstall(TARGETS @ EXPORT all)\n"
        script += lines.replace("@", f"t{at}")
    folder = write(project, script)
    for report in (project.buildpy("import", folder), project.buildpy("import", "--check", folder, status=1)):
        assert [it for at, it in enumerate(cases.values()) if f"p::t{at}:\n    {it}" not in report] == [], report
        assert f"The builds differ in {len(cases)} places" in report


def test_packages_file_sets_and_generated_headers_pass_where_both_sides_give_them(project):
    script = """
        find_package(Threads)
        find_package(OpenMP)
        find_package(far REQUIRED PATHS HERE/../far)
        add_library(a STATIC a.c)
        set_target_properties(a PROPERTIES EXPORT_NAME A)
        target_sources(a PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/p/a.h)
        target_link_libraries(a PUBLIC Threads::Threads far::far m PRIVATE OpenMP::OpenMP_C util)
        target_compile_options(a PUBLIC $<$<COMPILE_LANGUAGE:C>:-Wall> -pthread)
        target_precompile_headers(a PUBLIC <stddef.h>)
        target_link_libraries(a PUBLIC -Wl,-rpath,'$$ORIGIN')
        add_library(b SHARED b.c)
        configure_file(inner/b.h made/b.h)
        target_include_directories(b PUBLIC BUILD(${CMAKE_BINARY_DIR}/made> INSTALL($<INSTALL_PREFIX>/include/p>)
        target_link_libraries(b PUBLIC BUILD(far::far> PRIVATE a)
        add_executable(app a.c)
        target_link_libraries(app b)
        add_library(c INTERFACE)
        target_include_directories(c INTERFACE BUILD(HERE/include> INSTALL(${CMAKE_INSTALL_PREFIX}/include>)
        target_include_directories(c INTERFACE ${CMAKE_INSTALL_PREFIX}/far)
        install(TARGETS a b c EXPORT all FILE_SET HEADERS)
        install(FILES ${CMAKE_BINARY_DIR}/made/b.h DESTINATION include/p)
    """
    far = "add_library(far::far INTERFACE IMPORTED)\ntarget_compile_definitions(far::far INTERFACE FAR)\n"
    project.write({"../far/farConfig.cmake": far})
    report = project.buildpy("import", write(project, script, f"-DCMAKE_INSTALL_PREFIX={project.root.parent}"))
    assert "Compared 3 exported targets with CMake's: 3 alike" in report and "The builds are alike" in report, report
