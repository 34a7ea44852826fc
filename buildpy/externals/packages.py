"""Asks pkg-config and CMake about installed packages, and turns their flags into recipe keys."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from typing import Any

import msgspec
from msgspec import Struct

from buildpy.builddir import files, owned
from buildpy.errors import NotFound
from buildpy.graph.unit import DEV
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.settings.probe_cache import ProbeCache
from buildpy.settings.request import NARROWING, SEARCHED
from buildpy.staleness import tracked
from buildpy.system import probe
from buildpy.toolchains import registry
from buildpy.toolchains.machine import Machine


class _Package(Struct):
    compile: list[str]
    link: list[str]


class Packages:
    def __init__(self, choices: Choices, compilers: Compilers, probes: ProbeCache) -> None:
        self._choices, self._compilers, self._probes = choices, compilers, probes

    def pkg_config(self, names: Sequence[str]) -> dict[str, Any]:
        machine, environment = self._compilers.machine(), self._environment()
        libs = (f"lib/{machine.multiarch}", "lib", "lib64", "share")
        prefixes = filter(None, environment.get("CMAKE_PREFIX_PATH", "").split(":"))
        folders = [f"{prefix}/{lib}/pkgconfig" for prefix in prefixes for lib in libs]
        search = {"PKG_CONFIG_PATH": ":".join(filter(None, [environment.get("PKG_CONFIG_PATH"), *folders]))}
        # This machine's own packages are of no use to a compiler for another CPU, or to one with its own C library.
        if machine.sysroot or machine.is_cross:
            own = libs if machine.sysroot else (libs[0], "share")
            search["PKG_CONFIG_LIBDIR"] = ":".join(f"{machine.sysroot}/usr/{lib}/pkgconfig" for lib in own)
        if machine.has_named_sysroot:
            search["PKG_CONFIG_SYSROOT_DIR"] = machine.sysroot
        if not tracked.which("pkg-config"):
            raise NotFound("pkg-config is not installed")
        questions = [["pkg-config", question, "--", *names] for question in ("--cflags", "--libs")]
        (found, cflags), (_, link) = probe.run_all(questions, search)
        if not found:
            raise NotFound(cflags.strip().partition("\n")[0])
        return _keys(_Package(shlex.split(cflags), shlex.split(link)))

    def cmake(self, name: str, targets: Sequence[str]) -> dict[str, Any]:
        program = tracked.which("cmake")
        if not program:
            raise NotFound("cmake is not installed, and only CMake can read its packages")
        definitions = {
            "CMAKE_CXX_COMPILER": self._compilers.cxx().path,
            **{it: self._environment().get(it, "").replace(":", ";") for it in (*SEARCHED, *NARROWING)},
            "CMAKE_BUILD_TYPE": "release" if self._choices.build_type == DEV else self._choices.build_type,
            "PROBE_PACKAGE": name,
            "PROBE_TARGETS": ";".join(targets or [f"{name}::{name}"]),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses a package that names an older one
        }
        definitions |= _for_machine(self._compilers.machine(), definitions["CMAKE_PREFIX_PATH"])
        for tool in self._compilers.used_for_gpus().values():
            definitions |= tool.cmake_variables()
        argv = [program, *(f"-D{key}={value}" for key, value in definitions.items())]
        components = ";".join(["COMPONENTS", *(target.rpartition("::")[2] for target in targets)])

        def ask() -> _Package:
            try:
                return _ask_cmake(argv)
            except NotFound as first:
                # Boost and Qt define a target only if it is asked for as a component.
                with suppress(NotFound):
                    return _ask_cmake([*argv, f"-DPROBE_COMPONENTS={components}"])
                tracked.depend_on_variable("PATH")  # CMake looks in the folder above each of its folders
                raise first

        return _keys(self._probes.remember(argv, _Package, ask, lambda _: ()))

    def _environment(self) -> Mapping[str, str]:
        """The user's search paths. They are for the target, so a cross build's native programs get none."""
        return {} if self._compilers.is_for_this_machine else self._choices.settings.environment


def _for_machine(machine: Machine, prefixes: str) -> dict[str, str]:
    found = {"CMAKE_CXX_FLAGS": shlex.join(machine.flags)} if machine.flags else {}
    if machine.is_cross:
        found |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": machine.cpu}
    if machine.has_named_sysroot:
        found |= {"CMAKE_FIND_ROOT_PATH": f"{machine.sysroot};{prefixes}", "CMAKE_FIND_ROOT_PATH_MODE_PACKAGE": "ONLY"}
    elif machine.sysroot:
        found["CMAKE_IGNORE_PREFIX_PATH"] = "/;/usr;/usr/local"
    return found


# The names come in as variables, so that a recipe's text never becomes CMake code.
_PROBE_PROJECT = b"""cmake_minimum_required(VERSION 3.18)
set(CMAKE_CXX_COMPILER_WORKS ON)
set(CMAKE_SKIP_RPATH ON)
project(probe CXX)
string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
set(CMAKE_CXX_FLAGS "")
set(CMAKE_CXX_FLAGS_${type} "")
set(CMAKE_EXE_LINKER_FLAGS "")
find_package("${PROBE_PACKAGE}" CONFIG QUIET ${PROBE_COMPONENTS})
string(TOUPPER "${PROBE_PACKAGE}" upper)
foreach(folder IN LISTS CMAKE_MODULE_PATH ITEMS "${CMAKE_ROOT}/Modules")
  if(NOT ${PROBE_PACKAGE}_FOUND AND EXISTS "${folder}/Find${PROBE_PACKAGE}.cmake")
    find_package("${PROBE_PACKAGE}" MODULE QUIET ${PROBE_COMPONENTS})
    break()
  endif()
endforeach()
if(NOT ${PROBE_PACKAGE}_FOUND AND NOT ${upper}_FOUND)
  message(FATAL_ERROR "PROBE: no usable config file was found; -DCMAKE_PREFIX_PATH says where to look")
endif()
foreach(target IN LISTS PROBE_TARGETS)
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "PROBE: the package has no target ${target}")
  endif()
endforeach()
add_executable(probe probe.cpp)
target_link_libraries(probe PRIVATE ${PROBE_TARGETS})
"""


def _ask_cmake(argv: list[str]) -> _Package:
    """Let CMake plan a program that uses the package, and read what it would pass through its File API."""

    from buildpy.ninja.program import ninja_program

    with owned.scratch() as work, tracked.recording(but_for=work):
        api = f"{work}/out/.cmake/api/v1"
        files.write(f"{work}/CMakeLists.txt", _PROBE_PROJECT)
        for path in (f"{work}/probe.cpp", f"{api}/query/codemodel-v2"):
            files.write(path, b"")
        generator = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja_program()}"]
        works, output = probe.run([*argv, *generator, "-S", work, "-B", f"{work}/out"], cwd=work)
        if not works:
            message = " ".join(output.partition("PROBE: ")[2].partition("\n\n")[0].split())
            raise NotFound(message or " ".join(output.partition("CMake Error")[2].split())[:300])
        target = msgspec.json.decode(files.read(glob(f"{escape(api)}/reply/target-probe-*.json")[0]))
    group = target["compileGroups"][0]
    flags = [f"-I{each['path']}" for each in group.get("includes", [])]
    flags += [f"-D{each['define']}" for each in group.get("defines", [])]
    flags += [word for each in group.get("compileCommandFragments", []) for word in shlex.split(each["fragment"])]
    link = [word for each in target["link"].get("commandFragments", []) for word in shlex.split(each["fragment"])]
    return _Package(registry.for_any_compiler(flags), registry.for_any_compiler(link))


def _keys(package: _Package) -> dict[str, Any]:
    """Sort a package's flags into recipe keys, so that each compiler gets them in its own spelling."""
    keys: dict[str, list[Any]] = {
        key: [] for key in ("system_include_dirs", "force_includes", "defines", "std", "host_flags")
    }
    words = iter(package.compile)
    for word in words:
        if word.startswith(("-I", "-isystem")):
            folder = word.removeprefix("-isystem").removeprefix("-I") or next(words, "")
            keys["system_include_dirs"].append(os.path.normpath(folder))
        elif word.startswith("-D"):
            name, equals, value = (word[2:] or next(words, "")).partition("=")
            keys["defines"].append((name, value if equals else None))
        elif word == "-include":
            keys["force_includes"].append(next(words, ""))
        elif word.startswith("-std="):
            keys["std"].append(word[5:])
        else:
            keys["host_flags"].append(word)
    folders = [os.path.normpath(word[2:]) for word in package.link if word.startswith("-L")]
    keys["libs"] = [_library(word, folders) for word in package.link]
    return {key: tuple(values) for key, values in keys.items()}


def _library(word: str, folders: list[str]) -> str:
    """Turn -lNAME into a path where possible, so that it gets a run path and a change to it relinks."""
    if not word.startswith("-l"):
        return word
    paths = (f"{folder}/lib{word[2:]}.{kind}" for folder in folders for kind in ("so", "a"))
    return next((path for path in paths if tracked.is_file(path)), word)
