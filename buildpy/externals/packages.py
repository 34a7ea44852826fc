"""Asks pkg-config and CMake about installed packages."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from glob import escape, glob
from typing import Any

import msgspec

from buildpy.builddir import files, owned
from buildpy.builddir.layout import is_inside
from buildpy.errors import NotFound
from buildpy.externals.package_keys import Package, keys_of
from buildpy.graph.unit import DEV
from buildpy.ninja.quoting import split
from buildpy.own_paths import TEMPLATES
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.settings.environment import VARIABLES, words_of
from buildpy.settings.probe_cache import ProbeCache
from buildpy.settings.request import NARROWING, SEARCHED
from buildpy.staleness import facts, tracked
from buildpy.system import probe
from buildpy.toolchains.file_kinds import language_of_file
from buildpy.toolchains.installed_packages import compiler_ids, for_each_compiler
from buildpy.toolchains.languages import CXX, LANGUAGES, C
from buildpy.toolchains.machine import Machine
from buildpy.toolchains.registry import for_any_compiler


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
        if (machine.sysroot or machine.is_cross) and not self._is_given("PKG_CONFIG_LIBDIR"):
            own = libs if machine.sysroot else (libs[0], "share")
            search["PKG_CONFIG_LIBDIR"] = ":".join(f"{machine.sysroot}/usr/{lib}/pkgconfig" for lib in own)
        if machine.has_named_sysroot:
            search["PKG_CONFIG_SYSROOT_DIR"] = machine.sysroot
        with self._searching() as variables:
            tracked.depend_on_variable("PKG_CONFIG")
            named = (os.environ | variables)["PKG_CONFIG"] if self._is_given("PKG_CONFIG") else "pkg-config"
            program = words_of(named, "PKG_CONFIG")
            if not tracked.which(program[0]):
                raise NotFound(f"{program[0]} is not installed")
            questions = [[*program, question, "--", *names] for question in ("--cflags", "--libs")]
            (found, cflags), (_, link) = probe.run_all(questions, variables | search)
        if not found:
            raise NotFound(cflags.strip().partition("\n")[0])
        return keys_of(Package(dict.fromkeys(LANGUAGES, shlex.split(cflags)), shlex.split(link)))

    def cmake(self, name: str, targets: Sequence[str]) -> dict[str, Any]:
        program = tracked.which("cmake")
        if not program:
            raise NotFound("cmake is not installed, and only CMake can read its packages")
        settings, c_compiler = self._choices.settings, self._compilers.get(C.name)
        definitions = {
            **({} if self._compilers.is_for_this_machine else settings.for_cmake),
            **({"CMAKE_C_COMPILER": c_compiler.path} if c_compiler else {}),
            "CMAKE_CXX_COMPILER": self._compilers.cxx().path,
            **{it: self._environment().get(it, "").replace(":", ";") for it in (*SEARCHED, *NARROWING)},
            "CMAKE_BUILD_TYPE": "release" if self._choices.build_type == DEV else self._choices.build_type,
            "PROBE_ENABLED": "C;CXX" if c_compiler else "CXX",
            "PROBE_LANGUAGES": ";".join(map(str.upper, LANGUAGES)),
            **compiler_ids(settings.compiler_paths),
            "PROBE_PACKAGE": name,
            "PROBE_TARGETS": ";".join(targets or [f"{name}::{name}"]),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses a package that names an older one
        }
        definitions |= _for_machine(self._compilers.machine(), definitions["CMAKE_PREFIX_PATH"])
        for tool in self._compilers.used_for_gpus().values():
            definitions |= tool.cmake_variables()
        argv = [program, *(f"-D{key}={value}" for key, value in definitions.items())]
        components = ";".join(["COMPONENTS", *(target.rpartition("::")[2] for target in targets)])

        def ask() -> Package:
            try:
                return _ask_cmake(argv, variables)
            except NotFound as first:
                # Boost and Qt define a target only if it is asked for as a component.
                with suppress(NotFound):
                    return _ask_cmake([*argv, f"-DPROBE_COMPONENTS={components}"], variables)
                tracked.depend_on_variable("PATH")  # CMake looks in the folder above each of its folders
                raise first

        with self._searching() as variables:
            variables["PKG_CONFIG_PATH"] = self._environment().get("PKG_CONFIG_PATH", "")
            return keys_of(self._probes.remember([argv, variables], Package, ask, lambda _: ()))

    @contextmanager
    def _searching(self) -> Iterator[dict[str, str]]:
        """Yields the variables to search with. The folder remembers each that a search reads, such as ZLIB_ROOT."""
        is_for_target = not self._compilers.is_for_this_machine
        kept = self._choices.settings.search_variables if is_for_target else {}
        with tracked.recording() as seen:
            try:
                yield dict(kept)
            finally:
                read = {name for name, value in seen.found if value.startswith(facts.VARIABLE)} - {*VARIABLES, "PATH"}
                if self._choices.is_by_user:
                    kept |= {name: os.environ[name] for name in sorted(read) if name in os.environ}
                seen.found -= {(it, value) for it, value in seen.found if it in kept and value[0] == facts.VARIABLE}

    def _is_given(self, variable: str) -> bool:
        known = os.environ | self._choices.settings.search_variables
        return bool(known.get(variable, "").strip()) and not self._compilers.is_for_this_machine

    def _environment(self) -> Mapping[str, str]:
        """The user's search paths. They are for the target, so a cross build's native programs get none."""
        return {} if self._compilers.is_for_this_machine else self._choices.settings.environment


def _for_machine(machine: Machine, prefixes: str) -> dict[str, str]:
    found = dict.fromkeys(("CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS"), shlex.join(machine.flags)) if machine.flags else {}
    if machine.is_cross:
        found |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": machine.cpu}
    if machine.has_named_sysroot:
        found |= {"CMAKE_FIND_ROOT_PATH": f"{machine.sysroot};{prefixes}", "CMAKE_FIND_ROOT_PATH_MODE_PACKAGE": "ONLY"}
    elif machine.sysroot:
        found["CMAKE_IGNORE_PREFIX_PATH"] = "/;/usr;/usr/local"
    return found


def _ask_cmake(argv: list[str], environment: Mapping[str, str]) -> Package:
    """Let CMake plan programs that use the package, and read what it would pass through its File API."""

    from buildpy.ninja.program import ninja_program

    with owned.scratch() as work, tracked.recording(but_for=work):
        api = f"{work}/out/.cmake/api/v1"
        files.write(f"{work}/CMakeLists.txt", files.read(f"{TEMPLATES}/package/probe.cmake"))
        for path in (f"{work}/probe.c", f"{work}/probe.cpp", f"{api}/query/codemodel-v2"):
            files.write(path, b"")
        generator = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja_program()}"]
        works, output = probe.run([*argv, *generator, "-S", work, "-B", f"{work}/out"], environment, cwd=work)
        if not works:
            message = " ".join(output.partition("PROBE: ")[2].partition("\n\n")[0].split())
            raise NotFound(message or " ".join(output.partition("CMake Error")[2].split())[:300])
        replies = {name: glob(f"{escape(api)}/reply/target-probe-{name.upper()}-*.json")[0] for name in LANGUAGES}
        targets = {name: msgspec.json.decode(files.read(path)) for name, path in replies.items()}
    flags = {name: _compile_flags(each) for name, each in targets.items()}
    link, sources = targets[CXX.name]["link"], targets[CXX.name]["sources"]
    given = [each for each in sources if each["path"].startswith("/") and not is_inside(each["path"], work)]
    for path in (each["path"] for each in given if "compileGroupIndex" in each or language_of_file(each["path"])):
        raise NotFound(f"its users must compile {path}; name its folder as a `path`, with a `recipe` that does")
    words = [each["path"] for each in given if each["path"].endswith(".o")]
    words += (word for each in link.get("commandFragments", []) for word in split(each["fragment"]))
    return Package(for_each_compiler(flags), for_any_compiler(words))


def _compile_flags(target: dict[str, Any]) -> list[str]:
    source = next(each for each in target["sources"] if each["path"] in ("probe.c", "probe.cpp"))
    group = target["compileGroups"][source["compileGroupIndex"]]
    flags = [f"-I{each['path']}" for each in group.get("includes", [])]
    flags += [f"-D{each['define']}" for each in group.get("defines", [])]
    fragments = (each["fragment"] for each in group.get("compileCommandFragments", []))
    flags += [word for each in fragments if "cmake_pch" not in each for word in split(each)]
    for header in (each["header"] for each in group.get("precompileHeaders", [])):
        flags += ["-include", header] if header.startswith("/") else [f"-include{header[1:-1]}"]
    return flags
