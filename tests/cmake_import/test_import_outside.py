"""An import changes nothing outside its scratch folder, and accounts for what CMake does there."""

import os
import re
import signal
import subprocess
import time

import pytest
from importing import START, configure_cmake, is_alike, recipe
from project import MAIN, Project, run

from buildpy.builddir import owned
from buildpy.cmake_import.cmake.scratch import Scratch
from buildpy.own_paths import own_command

pytestmark = pytest.mark.slow
LOST = "not carried over: a change outside the build folder"


def state(*folders):
    """Each path below the folders, with all that a user could miss."""
    found = {}
    for path in (path for folder in folders for path in folder.rglob("*")):
        if "cmake-build" not in path.parts and path.suffix not in (".yaml", ".j2"):
            status = path.lstat()
            held = (
                os.readlink(path) if path.is_symlink() else path.is_file() and (path.read_bytes(), status.st_mtime_ns)
            )
            found[path] = status.st_mode, held
    return found


@pytest.fixture
def far(tmp_path_factory):
    """A folder that shares nothing with the project."""
    return Project(tmp_path_factory.mktemp("far away")).write({"tree/a": ""})


def fill(far):
    far.write({"file": "mine", "tree/a": "mine", "tree/deep/b": "mine"})
    return far.root


WHILE_CONFIGURING = {
    "a template": 'configure_file(in "${FAR}/file")',
    "a new folder": 'file(WRITE "${FAR}/new/below/file" text)',
    "text among the sources": "file(WRITE ${CMAKE_SOURCE_DIR}/notes.txt text)",
    "a generated file": 'file(GENERATE OUTPUT "${FAR}/file" CONTENT text)',
    "a copy": 'file(COPY tree DESTINATION "${FAR}")',
    "a removal": 'file(REMOVE_RECURSE "${FAR}/tree")',
    "a link": 'file(CREATE_LINK in "${FAR}/file" SYMBOLIC)',
    "an output": 'execute_process(COMMAND echo text OUTPUT_FILE "${FAR}/file")',
    "an edit in place": 'execute_process(COMMAND sed -i s/mine/text/ "${FAR}/file")',
    "a mode": 'execute_process(COMMAND chmod 400 "${FAR}/file")',
    "a cleared environment": 'execute_process(COMMAND env -i sh -c "echo text >> file" WORKING_DIRECTORY "${FAR}")',
    "a way through a link": 'execute_process(COMMAND sh -c "ln -s \\"$0\\" to && echo > to/file" "${FAR}" WORKING_DIRECTORY ${CMAKE_BINARY_DIR})',
    "a swap of folders": 'execute_process(COMMAND sh -c "rm -rf old && mv tree old && mkdir n && touch n/c && mv n tree" WORKING_DIRECTORY "${FAR}")',
    "a link for a folder": 'execute_process(COMMAND sh -c "rm -r tree && ln -s $0 tree" ${CMAKE_SOURCE_DIR}/tree WORKING_DIRECTORY "${FAR}")',
}


@pytest.mark.parametrize("way", WHILE_CONFIGURING)
def test_a_change_while_cmake_configures_is_put_back_and_fails_the_check(project, far, way):
    script = f"project(p C)\nadd_executable(app app.c)\n{WHILE_CONFIGURING[way]}"
    project.write({"CMakeLists.txt": START + script, "app.c": MAIN, "in": "text", "tree/a": "other text"})
    folder = configure_cmake(project, f"-DFAR={fill(far)}")
    run("sh", "-c", "rm -rf ./*", cwd=far.root)
    os.utime(fill(far) / "tree/a", ns=(0, 0))  # file(COPY) goes by the time
    before = state(far.root, project.write({"notes.txt": "mine"}).root)
    assert re.search(rf"CMakeLists.txt:4\):\n +{LOST}", project.buildpy("import", folder))
    assert LOST in project.buildpy("import", "--check", folder, status=1)
    assert state(far.root, project.root) == before


def test_a_file_that_is_up_to_date_is_listed_too_and_a_header_beside_the_project_is_carried_over(project):
    script = """project(p C)
        configure_file(in ${CMAKE_SOURCE_DIR}/../python/version.py)
        configure_file(in ${CMAKE_SOURCE_DIR}/../include/version.h)
        add_executable(app app.c)
        target_include_directories(app PRIVATE ../include)
    """
    files = {"cpp/CMakeLists.txt": START + script, "cpp/in": "", "cpp/app.c": f"#include <version.h>\n{MAIN}"}
    inner = Project(project.write(files).root / "cpp")
    report = inner.buildpy("import", configure_cmake(inner))
    assert f"../python/version.py (CMakeLists.txt:3):\n    {LOST}" in report and "differ in 1 place" in report
    (project.root / "include/version.h").unlink()
    inner.build()


def test_a_check_that_builds_tests_and_installs_puts_everything_back(project, far):
    script = """project(p C)
        enable_testing()
        add_executable(app app.c)
        add_custom_command(TARGET app POST_BUILD COMMAND sh ${CMAKE_SOURCE_DIR}/spoil.sh)
        add_custom_target(also ALL COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/app.c ${CMAKE_SOURCE_DIR}/a)
        add_test(NAME writes COMMAND sh -c "echo text > b; touch new" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        install(CODE "file(WRITE ${CMAKE_SOURCE_DIR}/c text)")
    """
    spoil = f'cd "{fill(far)}" && rm -rf tree && echo text > file'
    project.write({"CMakeLists.txt": START + script, "app.c": MAIN, "spoil.sh": spoil, **dict.fromkeys("abc", "mine")})
    folder, before = configure_cmake(project), state(far.root, project.root)
    project.buildpy("import", folder)
    report = project.buildpy("import", "--check", folder, "--build")
    assert "Installing" in report and "1 passed" in report and state(far.root, project.root) == before


def test_what_a_static_program_changes_is_put_back(project, far):
    tool = '#include <stdio.h>\nint main(int n, char **v) { fopen(v[1], "w"); fopen("here", "w"); fopen("new", "w"); }'
    script = f"""project(p C)
        execute_process(COMMAND ./tool "{fill(far)}/file" WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}})
        add_executable(app app.c)
    """
    project.write({"CMakeLists.txt": START + script, "app.c": MAIN, "tool.c": tool})
    run("cc", "-static", "tool.c", "-o", "tool", cwd=project.root)
    folder = configure_cmake(project)
    (project.root / "new").unlink()
    project.env["TMPDIR"] = str(project.root.parent)
    before = state(fill(far), project.write({"here": "mine"}).root)
    assert LOST in project.buildpy("import", folder) and state(far.root, project.root) == before


@pytest.mark.parametrize("is_stopped", [False, True])
def test_the_users_own_edit_stays_also_if_the_import_is_stopped(project, far, is_stopped):
    script = f"""project(p C)
        file(WRITE "{far.root}/file" text)
        execute_process(COMMAND sh -c "until test -e go; do sleep 0.05; done" WORKING_DIRECTORY "{far.root}" TIMEOUT 60)
        add_executable(app app.c)
    """
    far.write({"go": ""})
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, "app.c": MAIN}))
    (fill(far) / "go").unlink()
    with subprocess.Popen([*own_command(), "import", folder], cwd=project.root) as process:
        while (far.root / "file").read_text() != "text" and process.poll() is None:
            time.sleep(0.05)
        project.write({"app.c": f"{MAIN}// edited"})
        if is_stopped:
            process.send_signal(signal.SIGTERM)
            process.wait()
        far.write({"go": ""})
    assert (far.root / "file").read_text() == "mine" and "edited" in (project.root / "app.c").read_text()


def test_what_is_staged_meanwhile_stays_staged(project):
    script = """project(p C)
        execute_process(COMMAND git describe --dirty --always WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        add_executable(app app.c)
    """
    project.write({"CMakeLists.txt": START + script, "app.c": MAIN}).commit()
    folder = configure_cmake(project)
    os.utime(project.write({"new": ""}).root / "app.c", ns=(0, 0))
    assert is_alike(project.buildpy("import", folder))
    os.utime(project.root / "app.c")
    with owned.scratch() as work, Scratch(str(folder), work).guarding():
        run("git", "describe", "--dirty", "--always", cwd=project.root)
        subprocess.run(["git", "add", "new"], cwd=project.root, env={"PATH": os.environ["PATH"]}, check=True)
    assert "A  new" in run("git", "status", "--short", cwd=project.root)


@pytest.mark.parametrize("is_far", [False, True])
def test_commands_get_the_new_binaries_where_cmake_puts_its_own_outside(project, tmp_path_factory, is_far):
    script = """project(p C)
        enable_testing()
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${TOP}/bin)
        set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${TOP}/lib)
        set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${TOP}/lib)
        add_library(one STATIC word.c)
        add_library(two SHARED word.c)
        set_target_properties(two PROPERTIES VERSION 1.2)
        add_executable(app app.c)
        target_link_libraries(app two)
        foreach(name one two app)
          add_custom_command(TARGET ${name} POST_BUILD COMMAND sh -c "grep -aoE 'first|second|main' $<TARGET_FILE:${name}> | sort -u > ${name}.copy" VERBATIM)
        endforeach()
        add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:app> $<TARGET_FILE_DIR:app>/twin)
        file(GENERATE OUTPUT run.sh CONTENT "$<TARGET_FILE:app>")
        add_test(NAME word COMMAND sh -c "$<TARGET_FILE:app> | grep $(sh run.sh)")
        install(TARGETS one two app)
    """
    top = tmp_path_factory.mktemp("binaries") if is_far else project.root
    app = "#include <stdio.h>\nextern char word[]; int main(void) { puts(word); }"
    files = {"word.c": 'char word[] = "first";', "app.c": app}
    folder = configure_cmake(project.write({"CMakeLists.txt": START + script, **files}), f"-DTOP={top}")
    run("ninja", "-C", folder)
    before = state(top)
    assert is_alike(project.buildpy("import", folder)) and str(top) not in recipe(project)
    assert "The builds are alike" in project.buildpy("import", "--check", folder, "--build")
    assert state(top) == before
    run("rm", "-r", top / "bin", top / "lib", folder)
    project.write({"word.c": 'char word[] = "second";'}).build()
    assert all(b"second" in (project.out / f"{name}.copy").read_bytes() for name in ("one", "two"))
    assert run("sh", project.out / "run.sh") == project.run("twin") == "second\n" and not (top / "bin").exists()
    assert "1 passed" in project.buildpy("test")


@pytest.mark.parametrize(
    "use",
    [
        "add_test(NAME t COMMAND sh -c ./app WORKING_DIRECTORY $<TARGET_FILE_DIR:app>)",
        "add_test(NAME t COMMAND sh -c bin/app WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})",
        "add_custom_target(pack ALL COMMAND tar cf all.tar ${CMAKE_SOURCE_DIR}/bin DEPENDS app)",
        "configure_file(run.in run.sh)",
    ],
)
def test_any_other_way_to_an_old_binary_fails_the_check(project, use):
    script = "project(p C)\nenable_testing()\nset(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)\n"
    script += f"add_executable(app app.c)\n{use}"
    project.write({"CMakeLists.txt": START + script, "app.c": MAIN, "run.in": "@CMAKE_SOURCE_DIR@/bin/app"})
    assert "not carried over: it looks for a binary outside" in project.buildpy("import", configure_cmake(project))
