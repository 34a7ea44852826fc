"""Each keyword of an install rule is carried over, changes nothing, or is listed as a difference."""

import re

import pytest
from importing import START, configure_cmake, is_alike
from machine import need
from project import MAIN, run

from buildpy.builddir import owned
from buildpy.cmake_import import reading
from buildpy.cmake_import.cmake.scratch import Scratch

pytestmark = pytest.mark.slow
FILES = {"app.c": MAIN, "l.c": "int l;", **dict.fromkeys(("LICENSE", "a.conf", "data/x", "include/l.h"), "")}


def tree(folder):
    paths = (path for path in folder.rglob("*") if path.suffix not in (".pc", ".cmake"))
    return sorted(str(path.relative_to(folder)) for path in paths if not path.is_dir() or path.name == "log")


@pytest.mark.parametrize("vary", [[], ["--vary=CMAKE_BUILD_TYPE"]])
def test_a_rule_for_some_build_types_holds_only_for_those(project, vary):
    script = """project(p C)
        add_executable(app app.c)
        add_executable(probe app.c)
        install(TARGETS app CONFIGURATIONS RELEASE MinSizeRel RUNTIME DESTINATION bin OPTIONAL)
        install(TARGETS app CONFIGURATIONS Debug RUNTIME DESTINATION debug)
        install(TARGETS probe CONFIGURATIONS Debug)
        install(FILES a.conf DESTINATION etc CONFIGURATIONS Debug)
        install(FILES LICENSE TYPE DATA CONFIGURATIONS Release)
        install(DIRECTORY data DESTINATION share CONFIGURATIONS Debug)
        install(DIRECTORY DESTINATION log CONFIGURATIONS Debug)
    """
    project.write({"CMakeLists.txt": START + script, **FILES})
    assert is_alike(project.buildpy("import", configure_cmake(project), *vary))
    for kind in ("Release", "Debug"):
        if kind == "Debug" and not vary:
            assert "looks at the build type" in project.buildpy("configure", "-DCMAKE_BUILD_TYPE=Debug", status=None)
            break
        run("ninja", "-C", folder := configure_cmake(project, f"-DCMAKE_BUILD_TYPE={kind}"))
        run(need("cmake"), "--install", folder, "--prefix", theirs := project.root / f"theirs-{kind}")
        project.configure(f"-DCMAKE_BUILD_TYPE={kind}")
        project.buildpy("install", "--prefix", ours := project.root / f"ours-{kind}")
        assert tree(ours) == tree(theirs) != []


LIBRARIES = """project(p C)
    foreach(name a b c d e f)
      add_library(${name} SHARED l.c)
      set_target_properties(${name} PROPERTIES VERSION 1.2.3 SOVERSION 1)
    endforeach()
    target_include_directories(a PUBLIC $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/include>)
"""


def test_what_a_recipe_cannot_say_fails_the_check(project):
    rules = {
        "TARGETS a LIBRARY COMPONENT run NAMELINK_COMPONENT dev": "its install in several components",
        "TARGETS b LIBRARY NAMELINK_SKIP": "NAMELINK_SKIP",
        "TARGETS c LIBRARY NAMELINK_ONLY": "NAMELINK_ONLY",
        "TARGETS e EXPORT two RUNTIME_DEPENDENCY_SET needs": "RUNTIME_DEPENDENCY_SET",
        "TARGETS f OPTIONAL": "OPTIONAL on an install of a target",
        "EXPORT one DESTINATION lib/cmake/p FILE pConfig.cmake COMPONENT dev": "COMPONENT on an install(EXPORT)",
        "EXPORT two DESTINATION lib/cmake/p NAMESPACE two::": "a second NAMESPACE",
        "EXPORT one DESTINATION share/p": "an install(EXPORT) with no config file",
        "EXPORT one DESTINATION lib/cmake/p FILE d.cmake CONFIGURATIONS Debug": "CONFIGURATIONS or PERMISSIONS",
        "DIRECTORY data DESTINATION share DIRECTORY_PERMISSIONS OWNER_READ": "DIRECTORY_PERMISSIONS",
        "FILES ${CMAKE_BINARY_DIR}/later DESTINATION share OPTIONAL": "OPTIONAL on an install of a file",
        'CODE "message(hello)" ALL_COMPONENTS': "ALL_COMPONENTS",
        "FILES a.conf DESTINATION etc COMPONENT one)\ninstall(FILES a.conf DESTINATION etc": "its install in several",
    }
    script = LIBRARIES + "set_target_properties(f PROPERTIES EXCLUDE_FROM_ALL ON)\n"
    script += "install(TARGETS d EXPORT one INCLUDES DESTINATION include/d)\n"
    script += "".join(f"install({rule})\n" for rule in rules)
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **FILES}))
    project.buildpy("import", folder)
    report = project.buildpy("import", "--check", folder, status=1)
    assert [each for each in rules.values() if f"not carried over: {each}" not in report] == []
    assert "only CMake gives its users -Iinclude/d" in report
    assert re.search(r"a \(CMakeLists.txt:4\), etc/a.conf .*\n.*several components", report)


def test_the_same_keywords_pass_where_they_change_nothing_and_an_unknown_one_does_not(project):
    script = """
        install(TARGETS a EXPORT all LIBRARY COMPONENT run NAMELINK_COMPONENT run INCLUDES DESTINATION include)
        install(TARGETS b LIBRARY NAMELINK_SKIP FRAMEWORK DESTINATION Frameworks)
        install(TARGETS b LIBRARY NAMELINK_ONLY)
        install(EXPORT all FILE pConfig.cmake NAMESPACE P:: DESTINATION lib/cmake/p COMPONENT run)
        install(FILES a.conf LICENSE DESTINATION DOC PERMISSIONS OWNER_READ OPTIONAL)
        install(DIRECTORY data include/ TYPE INCLUDE MESSAGE_NEVER FILES_MATCHING PATTERN *.h PATTERN CVS EXCLUDE)
    """
    folder = configure_cmake(project.write({"CMakeLists.txt": START + LIBRARIES + script, **FILES}))
    assert is_alike(project.buildpy("import", folder))
    assert "The builds are alike" in project.buildpy("import", "--check", folder, "--build")
    with owned.scratch() as work:
        model = Scratch(str(folder), work).configure("base", {})
        for event in model.trace.of("install"):  # as a later CMake might take
            event.args.append("SIGNED")
        lost = reading.read(model).notes.unseen(is_built=True)
    assert list(lost) == ["SIGNED on an install"] and len(lost["SIGNED on an install"]) == script.count("install(")


@pytest.mark.parametrize(
    ("rule", "is_refused"),
    [
        ("install(FILES a.conf DESTINATION lib/p)", True),
        ('target_compile_definitions(app PRIVATE PLUGINS="../${CMAKE_INSTALL_LIBDIR}/p")', True),
        ('target_compile_definitions(app PRIVATE PLUGINS="${CMAKE_INSTALL_FULL_LIBDIR}/p" WHAT="libp")', False),
        ("install(FILES a.conf DESTINATION lib/systemd/system)", False),
    ],
)
def test_another_folder_for_libraries_gives_cmakes_tree_or_is_refused(project, rule, is_refused):
    script = f"""project(p C)
        include(GNUInstallDirs)
        add_executable(app app.c)
        install(FILES LICENSE DESTINATION ${{CMAKE_INSTALL_LIBDIR}}/licenses)
        {rule}
    """
    project.write({"CMakeLists.txt": START + script, **FILES})
    assert is_alike(project.buildpy("import", configure_cmake(project, "-DCMAKE_INSTALL_LIBDIR=lib")))
    said = project.configure("-DCMAKE_INSTALL_LIBDIR=lib64", status=2 * is_refused)
    assert ("tried no other CMAKE_INSTALL_LIBDIR" in said) == is_refused
    if not is_refused:
        folder = configure_cmake(project, "-DCMAKE_INSTALL_LIBDIR=lib64")
        run(need("cmake"), "--install", folder, "--prefix", theirs := project.root / "theirs")
        project.buildpy("install", "--prefix", ours := project.root / "ours")
        assert tree(ours) == tree(theirs)


@pytest.mark.parametrize(
    ("use", "differs"),
    [
        ('target_compile_definitions(app PRIVATE AT="$<TARGET_FILE_DIR:l>")', True),
        ("add_test(NAME t COMMAND app)\nset_tests_properties(t PROPERTIES ENVIRONMENT P=$<TARGET_FILE_DIR:l>)", True),
        ("add_test(NAME t COMMAND app --plugins=$<TARGET_FILE_DIR:l>)", True),
        ("add_test(NAME t COMMAND app $<TARGET_FILE_DIR:l>/libl.so WORKING_DIRECTORY $<TARGET_FILE_DIR:app>)", False),
    ],
)
def test_the_folder_of_a_binary_counts_as_a_difference(project, use, differs):
    script = f"project(p C)\nenable_testing()\nadd_executable(app app.c)\nadd_library(l SHARED l.c)\n{use}"
    script += "\ntarget_link_libraries(app l)"
    project.write({"CMakeLists.txt": START + script, **FILES})
    said = project.buildpy("import", configure_cmake(project))
    assert ("now lies in lib/" in said, is_alike(said)) == (differs, not differs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("destinations", "imported_with", "asked", "is_refused"),
    [
        ("bin/p", "", "BINDIR=x", True),
        ("@INCLUDEDIR", "INCLUDEDIR=include/p", "INCLUDEDIR=include", True),
        ("@DATADIR/p @MANDIR/man1 @DOCDIR", "", "DATADIR=share/games", False),
        ("@DATADIR/p @MANDIR/man1 @DOCDIR", "", "DATAROOTDIR=data", False),
        ("@DATADIR/p @DATAROOTDIR/applications", "", "DATADIR=share/games", True),
        ("share/p @DOCDIR", "", "DATAROOTDIR=data", True),
        ("@RUNSTATEDIR/p @SHAREDSTATEDIR/p @LOCALSTATEDIR/p", "", "RUNSTATEDIR=run SHAREDSTATEDIR=var/lib", False),
        ("@FULL_SYSCONFDIR", "", "PREFIX=/usr", True),
    ],
)
def test_other_folders_give_cmakes_tree_or_are_refused(project, destinations, imported_with, asked, is_refused):
    def flags(text):
        return [f"-DCMAKE_INSTALL_{each}" for each in text.split()]

    script = "project(p C)\ninclude(GNUInstallDirs)\nadd_executable(app app.c)\ninstall(TARGETS app)\n"
    for each in re.sub(r"@(\w+)", r"${CMAKE_INSTALL_\1}", destinations).split():
        script += f"install(FILES a.conf DESTINATION {each})\n"
    project.write({"CMakeLists.txt": START + script, **FILES})
    assert is_alike(project.buildpy("import", configure_cmake(project, *flags(imported_with))))
    said = project.configure(*flags(asked), status=2 * is_refused)
    if is_refused:
        assert "CMAKE_INSTALL_" in said
    else:
        run(need("cmake"), "--build", folder := configure_cmake(project, *flags(asked)))
        run(need("cmake"), "--install", folder, "--prefix", project.root / "theirs")
        project.buildpy("install", "--prefix", project.root / "ours")
        assert tree(project.root / "ours") == tree(project.root / "theirs")


@pytest.mark.parametrize(
    ("use", "is_refused"),
    [("HINTS ${top} PATH_SUFFIXES @CMAKE_INSTALL_LIBDIR@", True), ("HINTS ${top}/@CMAKE_INSTALL_LIBDIR@", False)],
)
def test_a_config_file_that_an_install_cannot_bring_up_to_date_refuses_another_folder(project, use, is_refused):
    script = """project(p C)
        include(GNUInstallDirs)
        add_executable(app app.c)
        configure_file(pConfig.cmake.in pConfig.cmake @ONLY)
        install(FILES ${CMAKE_BINARY_DIR}/pConfig.cmake DESTINATION share/p)
    """
    config = f'set(top "${{CMAKE_CURRENT_LIST_DIR}}/../..")\nfind_library(L l {use})\n'
    project.write({"CMakeLists.txt": START + script, "pConfig.cmake.in": config, **FILES})
    assert is_alike(project.buildpy("import", configure_cmake(project, "-DCMAKE_INSTALL_LIBDIR=lib")))
    said = project.configure("-DCMAKE_INSTALL_LIBDIR=lib64", status=2 * is_refused)
    assert ("tried no other CMAKE_INSTALL_LIBDIR" in said) == is_refused
