"""Reads CMake's trace: the commands that a project ran, with their places."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache, cached_property

import msgspec
from msgspec import Struct

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import text

# CMake reads this before each project(). It calls empty functions so that the trace shows what the File API leaves out:
# each target's properties as they were written, the archs, and the variables that a template names.
HOOK = r"""if(NOT COMMAND _buildpy_property)
  function(_buildpy_property)
  endfunction()
  function(_buildpy_variable)
  endfunction()
  function(_buildpy_archs)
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
    if(folder STREQUAL CMAKE_SOURCE_DIR)
      _buildpy_archs("${CMAKE_CUDA_ARCHITECTURES};${CMAKE_HIP_ARCHITECTURES}")
    endif()
    get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      foreach(name TYPE SOURCE_DIR EXPORT_NAME VERSION SOVERSION LINK_LIBRARIES INTERFACE_LINK_LIBRARIES
          INTERFACE_INCLUDE_DIRECTORIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES INTERFACE_COMPILE_DEFINITIONS
          INTERFACE_COMPILE_OPTIONS INTERFACE_COMPILE_FEATURES INTERFACE_LINK_OPTIONS INSTALL_RPATH
          INTERFACE_SOURCES EXPORT_PROPERTIES)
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

# CMake's own commands that need no account: they only compute, or all that they do shows in the File API, in CTest's
# files or in the install scripts.
_ACCOUNTED = re.compile(
    r"(end|else)?if|else|(end)?(foreach|while|function|macro|block)|break|continue|return|unset|list|string|math"
    r"|message|separate_arguments|mark_as_advanced|site_name|variable_watch|define_property|build_command"
    r"|cmake_(minimum_required|policy|parse_arguments|path|language|host_system_information|diagnostic)"
    r"|(get|find|target|include|link)_\w+|include|enable_(language|testing)|(add|remove)_definitions|source_group"
    r"|add_(subdirectory|compile_definitions|compile_options|link_options)|aux_source_directory|set_tests_properties"
).fullmatch
# Calls of functions that matter themselves. Of any other function, the commands in its body are enough.
_OF_MODULES = re.compile(
    r"cmake_dependent_option|write_basic_package_version_file|fetchcontent_declare|externalproject_add"
    r"|pkg_(check_modules|search_module)|\w+_discover_tests"
).fullmatch
_TAKES_VALUES = re.compile(r"(add|target)_\w*(definitions|options)|add_test|set_\w*propert\w+|file").fullmatch
_ALSO_IN_MODULES = ("configure_file", "add_custom_command", "add_custom_target", "file", "install")
_FIRST_MODULE = "/Modules/CMakeDetermineSystem.cmake"  # its path in the trace shows where CMake is installed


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

    def written(self, build: str) -> str:
        """The file whose text a configure_file or a file() gives, if it has one. `build` is its folder's."""
        if self.command == "configure_file":
            output = os.path.normpath(os.path.join(build, self.words[1]))
            return f"{output}/{os.path.basename(self.words[0])}" if os.path.isdir(output) else output
        if self.args[0] == "CREATE_LINK":
            return os.path.normpath(os.path.join(build, self.args[2]))
        if self.args[0] in ("WRITE", "APPEND", "TOUCH"):
            return os.path.normpath(os.path.join(self.folder, self.args[1]))
        is_made = self.args[0] in ("GENERATE", "CONFIGURE")
        return os.path.normpath(os.path.join(build, self.after("OUTPUT"))) if is_made else ""

    @property
    def moved(self) -> list[str]:
        """The files and folders that a file() deletes, or moves or copies something onto."""
        verb, *words = self.words
        if verb in ("COPY", "INSTALL") and os.path.isabs(to := self.after("DESTINATION")):  # else in the build folder
            words = [f"{to}/{os.path.basename(each)}" for each in words[: words.index("DESTINATION")]]
        elif verb not in ("REMOVE", "REMOVE_RECURSE", "RENAME"):
            words = words[1:2] if verb == "COPY_FILE" else []
        return [os.path.normpath(os.path.join(self.folder, each)) for each in words]

    def after(self, keyword: str, otherwise: str = "") -> str:
        words = self.words
        return words[words.index(keyword) + 1] if keyword in words[:-1] else otherwise


class Trace(Struct, dict=True):
    events: list[Event] = []
    naming_folders: list[Event] = []  # those that give $<TARGET_FILE_DIR> to a compile, a link, a test or a file
    properties: dict[str, dict[str, str]] = {}  # by target
    aliases: dict[str, str] = {}
    imported: dict[str, str] = {}  # each such target's package; empty if the project made or found it by itself
    ran: dict[str, set[int]] = {}  # the first line of each command that ran, by the project's files
    archs: str = ""  # CMake's own lists of them, as the top folder left them

    def of(self, *commands: str) -> list[Event]:
        if commands not in self._chosen:
            self._chosen[commands] = [event for event in self.events if event.command in commands]
        return self._chosen[commands]

    @cached_property
    def _chosen(self) -> dict[tuple[str, ...], list[Event]]:
        return {}

    @cached_property
    def code(self) -> dict[str, dict[int, text.Command]]:
        """The commands that ran as they are written, by file and line."""
        return {
            path: {each.line: each for each in text.commands(path) if each.line in lines}
            for path, lines in self.ran.items()
            if os.path.isfile(path)
        }

    def exact_words(self, event: Event) -> list[str]:
        """An event's arguments as its command got them. A quoted one is not split, and counts even if it is empty."""
        written = self.code.get(event.file, {}).get(event.line) if event.is_own else None
        if not written or len(written.quoted) != len(event.args):
            return event.words
        pairs = zip(event.args, written.quoted, strict=True)
        return [word for arg, is_quoted in pairs for word in ([arg] if is_quoted else text.items(arg))]


def read(path: str, cmake_root: str, source: str, build: str, hook: str) -> Trace:
    trace, folders, functions = Trace(), dict[int, str](), set[str]()
    caller, last, package, package_depth = _Line(), None, "", 0
    foreign = {cmake_root, f"{build}/CMakeFiles"}  # folders of CMake code that is not the project's

    @cache
    def is_foreign(file: str) -> bool:
        return any(is_inside(file, folder) for folder in foreign)

    for line in _lines(path):
        command, depth = line.cmd.lower(), line.global_frame or line.frame
        if last and not last.ended:
            last.ended = line.time
        if line.file == hook:
            _read_hook(command, line.args, trace, last)
            continue
        if line.file.endswith(_FIRST_MODULE):
            foreign.add(os.path.dirname(os.path.dirname(line.file)))
        if line.frame == 1 and line.file.endswith("/CMakeLists.txt"):
            folders[depth - 1] = os.path.dirname(line.file)
        folder = folders.get(depth - line.frame, "")
        if not folder or (folder.startswith(build) and "/CMakeFiles/" in folder[len(build) :]):  # a try_compile
            continue
        package = package if depth > package_depth else ""
        if package and depth == package_depth + 1 and not os.path.basename(line.file).startswith("Find"):
            if is_inside(line.file, source):  # the project has found itself, or a package that it holds
                package = ""
            elif not is_inside(line.file, build):
                foreign.add(os.path.dirname(line.file))  # the project may include more of its files later
        if is_own := not (package or is_foreign(line.file)):
            caller = line
            trace.ran.setdefault(line.file, set()).add(line.line)
            if _TAKES_VALUES(command) and any("FILE_DIR:" in arg for arg in line.args):
                trace.naming_folders.append(Event(command, line.args, line.file, line.line, folder, True, line.time))
        if command in ("function", "macro"):
            functions.add(line.args[0].lower())
        elif command == "find_package" and not package:
            package, package_depth = line.args[0], depth
        elif command == "add_library" and "ALIAS" in line.args:
            trace.aliases[line.args[0]] = line.args[-1]
        elif command == "add_library" and any("IMPORTED" in text.items(arg) for arg in line.args):
            is_findable = is_foreign(line.file) or not os.path.basename(line.file).startswith("Find")
            trace.imported[line.args[0]] = package if is_findable else ""
        elif command in _ALSO_IN_MODULES or _is_wanted(command, line.args, is_own, functions):
            last = Event(command, line.args, caller.file, caller.line, folder, is_own, line.time)
            trace.events.append(last)
    return trace


def _read_hook(command: str, args: list[str], trace: Trace, last: Event | None) -> None:
    if command == "_buildpy_property":
        trace.properties.setdefault(args[0], defaultdict(str))[args[1]] = args[2]
    elif command == "_buildpy_archs":
        trace.archs = args[0]
    elif command == "_buildpy_variable" and last and last.command == "configure_file":
        last.variables[args[0]] = args[1]


def _is_wanted(command: str, args: list[str], is_own: bool, functions: Container[str]) -> bool:
    if not is_own:
        return command == "write_basic_package_version_file" or command.endswith("_discover_tests")
    if command == "set":  # an option, or the first value of a property
        is_option = "CACHE" in args and "INTERNAL" not in args and "FORCE" not in args
        return is_option or args[0].startswith("CMAKE_")
    if command in functions:
        return bool(_OF_MODULES(command)) or command.startswith("check_")
    return command[0] != "_" and not _ACCOUNTED(command)  # with _, a function calls the command that it has replaced


def _lines(path: str) -> Iterator[_Line]:
    decoder = msgspec.json.Decoder(_Line)
    with open(path, errors="replace") as file:
        yield from map(decoder.decode, file)
