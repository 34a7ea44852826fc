"""Reads CMake's trace: the commands that a project ran, with their places."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator

import msgspec
from msgspec import Struct

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import text

# CMake reads this before each project(). It calls empty functions so that the trace shows what the File API leaves out:
# each target's properties as they were written, and the variables that a template names.
HOOK = r"""if(NOT COMMAND _buildpy_property)
  function(_buildpy_property)
  endfunction()
  function(_buildpy_variable)
  endfunction()
  function(configure_file)
    get_filename_component(_buildpy_path "${ARGV0}" ABSOLUTE)
    if(EXISTS "${_buildpy_path}" AND NOT "${ARGN}" MATCHES "COPYONLY")
      file(READ "${_buildpy_path}" _buildpy_text)
      string(REGEX MATCHALL "(@|[$]{|cmakedefine(01)?[ \t]+)[A-Za-z0-9_]+" _buildpy_names "${_buildpy_text}")
      foreach(_buildpy_name IN LISTS _buildpy_names)
        string(REGEX MATCH "[A-Za-z0-9_]+$" _buildpy_name "${_buildpy_name}")
        _buildpy_variable(${_buildpy_name} "${${_buildpy_name}}")
      endforeach()
    endif()
    _configure_file(${ARGV})
  endfunction()
  function(_buildpy_describe folder)
    get_property(is_told GLOBAL PROPERTY "_buildpy_told ${folder}")
    if(is_told)  # a folder may add itself again
      return()
    endif()
    set_property(GLOBAL PROPERTY "_buildpy_told ${folder}" ON)
    get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      foreach(name TYPE SOURCE_DIR EXPORT_NAME VERSION SOVERSION LINK_LIBRARIES INTERFACE_LINK_LIBRARIES
          INTERFACE_INCLUDE_DIRECTORIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES INTERFACE_COMPILE_DEFINITIONS
          INTERFACE_COMPILE_OPTIONS INTERFACE_COMPILE_FEATURES INTERFACE_LINK_OPTIONS)
        get_property(value TARGET ${target} PROPERTY ${name})
        _buildpy_property(${target} ${name} "${value}")
      endforeach()
    endforeach()
    get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    foreach(below IN LISTS folders)
      _buildpy_describe("${below}")
    endforeach()
  endfunction()
  # Deferred twice, so as to come after the project's own deferred calls.
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}"
    CALL cmake_language DEFER CALL _buildpy_describe "${CMAKE_SOURCE_DIR}")
endif()
"""

_OF_PROJECT = {
    *(
        "project",
        "add_dependencies",
        "option",
        "cmake_dependent_option",
        "set_property",
        "file",
        "execute_process",
        "install",
        "add_test",
    ),
    *("add_library", "add_executable", "add_custom_command", "add_custom_target", "write_basic_package_version_file"),
    *("fetchcontent_declare", "externalproject_add", "pkg_check_modules", "pkg_search_module", "gtest_discover_tests"),
}
_FIRST_MODULE = "/Modules/CMakeDetermineSystem.cmake"  # its path in the trace shows where CMake is installed
_PROBES = ("check_", "try_compile", "try_run")


class _Line(Struct, gc=False):
    cmd: str = ""
    args: list[str] = []
    file: str = ""
    line: int = 0
    frame: int = 0  # starts again in each folder
    global_frame: int = 0
    time: float = 0


class Event(Struct, eq=False):
    command: str
    args: list[str]
    file: str  # the project's own, also where one of CMake's modules ran the command for it
    line: int
    folder: str  # of the CMakeLists.txt that was being read
    is_own: bool
    began: float
    ended: float = 0
    variables: dict[str, str] = {}  # of a configure_file

    @property
    def words(self) -> list[str]:
        """The arguments, with lists split, as the trace shows a list as one argument."""
        return [item for arg in self.args for item in text.items(arg)]

    def sections(self, keywords: Container[str]) -> list[tuple[str, list[str]]]:
        """Each keyword with the words after it. Those before the first have an empty one."""
        found: list[tuple[str, list[str]]] = [("", [])]
        for word in self.words:
            found.append((word, [])) if word in keywords else found[-1][1].append(word)
        return found

    def written(self, build: str) -> str:
        """The file whose text a configure_file or a file() gives, if it has one. `build` is its folder's."""
        if self.command == "configure_file":
            output = os.path.normpath(os.path.join(build, self.words[1]))
            return f"{output}/{os.path.basename(self.words[0])}" if os.path.isdir(output) else output
        if self.args[0] in ("WRITE", "APPEND", "TOUCH"):
            return os.path.normpath(os.path.join(self.folder, self.args[1]))
        is_made = self.args[0] in ("GENERATE", "CONFIGURE")
        return os.path.normpath(os.path.join(build, self.after("OUTPUT"))) if is_made else ""

    def after(self, keyword: str, otherwise: str = "") -> str:
        words = self.words
        return words[words.index(keyword) + 1] if keyword in words[:-1] else otherwise


class Trace(Struct):
    events: list[Event] = []
    properties: dict[str, dict[str, str]] = {}  # by target
    aliases: dict[str, str] = {}
    imported: dict[str, str] = {}  # each such target's package; empty if the project made or found it by itself

    def of(self, *commands: str) -> Iterator[Event]:
        return (event for event in self.events if event.command in commands)


def read(path: str, cmake_root: str, build: str, hook: str) -> Trace:
    trace, folders = Trace(), dict[int, str]()
    caller, last, package, package_depth = _Line(), None, "", 0
    for line in _lines(path):
        command, depth = line.cmd.lower(), line.global_frame or line.frame
        cmake_root = os.path.dirname(os.path.dirname(line.file)) if line.file.endswith(_FIRST_MODULE) else cmake_root
        if last and not last.ended:
            last.ended = line.time
        if line.file == hook:
            if command == "_buildpy_property":
                trace.properties.setdefault(line.args[0], defaultdict(str))[line.args[1]] = line.args[2]
            elif command == "_buildpy_variable" and last and last.command == "configure_file":
                last.variables[line.args[0]] = line.args[1]
            continue
        if line.frame == 1 and line.file.endswith("/CMakeLists.txt"):
            folders[depth - 1] = os.path.dirname(line.file)
        folder = folders.get(depth - line.frame, "")
        if not folder or (is_inside(folder, build) and "/CMakeFiles/" in folder[len(build) :]):  # a try_compile
            continue
        package = package if depth > package_depth else ""
        is_module = is_inside(line.file, cmake_root)
        is_own = not (package or is_module or is_inside(line.file, f"{build}/CMakeFiles"))
        caller = line if is_own else caller
        if command == "find_package" and not package:
            package, package_depth = line.args[0], depth
        elif command == "add_library" and "ALIAS" in line.args:
            trace.aliases[line.args[0]] = line.args[-1]
        elif command == "add_library" and any("IMPORTED" in text.items(arg) for arg in line.args):
            is_findable = is_module or not os.path.basename(line.file).startswith("Find")
            trace.imported[line.args[0]] = package if is_findable else ""
        elif _is_wanted(command, line.args, is_own):
            last = Event(command, line.args, caller.file, caller.line, folder, is_own, line.time)
            trace.events.append(last)
    return trace


def _is_wanted(command: str, args: list[str], is_own: bool) -> bool:
    if command == "set":
        return is_own and "CACHE" in args and "INTERNAL" not in args and "FORCE" not in args
    if command in ("configure_file", "add_custom_command", "file"):  # modules make sources with these too
        return True
    return is_own and (command in _OF_PROJECT or command.startswith(_PROBES))


def _lines(path: str) -> Iterator[_Line]:
    decoder = msgspec.json.Decoder(_Line)
    with open(path, errors="replace") as file:
        yield from map(decoder.decode, file)
