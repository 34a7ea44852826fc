"""gcc and clang, for C and C++. The C++ compiler also runs every link."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from buildpy.errors import NotFound
from buildpy.graph.actions import DEPFILE, Artifact, Link, Rule
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.store.paths import Paths
from buildpy.toolchains import link_flags, standards
from buildpy.toolchains import probe as probing
from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.common_flags import code_flags, preprocessor_flags
from buildpy.toolchains.languages import CXX, C


class LinkRequest(Struct, frozen=True, kw_only=True, gc=False):
    output: Artifact
    shared: bool
    soname: str
    position_independent: bool
    given_flags: list[str]  # from the environment
    flags: list[str]  # from the recipes
    objects: list[str]
    dep_libraries: list[str]  # paths and flags, in the linker's order
    own_libraries: list[str]
    run_paths: Sequence[str]  # folders: absolute, or spelled as in commands for the project's own
    inputs: list[str]
    checks: tuple[str, ...]


class Host(Toolchain, frozen=True, kw_only=True):
    id: str  # gcc or clang

    NAMES: ClassVar[tuple[str, ...]]
    X: ClassVar[str]  # the language, as -x takes it
    TITLE: ClassVar[str]

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        yield from cls.NAMES

    @classmethod
    def probe(cls, path: str, search: Search) -> "Host":
        (works, macros), (_, back_end) = probing.run_all(
            [[path, "-x", cls.X, "-E", "-dM", os.devnull], [path, "-print-prog-name=cc1plus"]]
        )
        values = dict(re.findall(r"#define __(GNUC\w*|clang_\w+)__ (\d+)", macros))
        if not works or "GNUC" not in values:
            hint = f"name gcc or clang with {cls.LANGUAGE.option}"
            raise probing.failure(f"{path} does not work as a {cls.LANGUAGE.title} compiler", macros, hint)
        if "clang_major" in values:
            name, parts = "clang", ("clang_major", "clang_minor", "clang_patchlevel")
        else:
            name, parts = "gcc", ("GNUC", "GNUC_MINOR", "GNUC_PATCHLEVEL")
        # The driver may be a wrapper that stays the same when the compiler behind it is upgraded.
        files = (path, back_end.strip()) if back_end.startswith("/") else (path,)
        version = ".".join(values.get(part, "0") for part in parts)
        return cls(path=path, id=name, version=version, default_std=standards.default_year(macros), files=files)

    def describe(self) -> str:
        return f"{self.id} {self.version} ({self.path})"

    def trial(self, flag: str) -> list[str]:
        return [self.path, "-x", self.X, "-Werror", "-fsyntax-only", flag, os.devnull]

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        args = ["-x", self.X, *preprocessor_flags(unit), *unit.weak_flags, *OPTIMIZATION[unit.build_type]]
        if unit.std:
            args.append(f"-std={unit.std}")
        return [*args, *code_flags(unit), *unit.host_flags, *unit.flags]

    def with_response_file(self, unit: Unit, path: str) -> Unit:
        """Before gcc 14 the driver writes a response file's contents out again, and fails on their length."""
        return replace(unit, host_flags=[f"@{path}" if self.id == "clang" else f"-Wp,@{path}", *unit.host_flags])

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        name = self.LANGUAGE.name
        return {name: Rule(self.TITLE, f"${name}_launched $flags -MD -MF $out.d -c $in -o $out", DEPFILE)}


class HostC(Host, frozen=True):
    LANGUAGE = C
    NAMES = ("cc", "gcc", "clang")
    X = "c"
    TITLE = "CC"

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        if search.named_cxx:  # the C compiler that was installed with it
            folder, name = os.path.split(search.named_cxx)
            yield os.path.join(folder, name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
        yield from cls.NAMES


class HostCxx(Host, frozen=True):
    LANGUAGE = CXX
    NAMES = ("c++", "g++", "clang++")
    X = "c++"
    TITLE = "CXX"

    def openmp_flag(self) -> str:
        if not probing.run([self.path, "-fopenmp", "-x", "c++", "-include", "omp.h", "-M", os.devnull])[0]:
            raise NotFound(f"{self.path} has no omp.h; install its OpenMP library")
        return "-fopenmp"

    def whole_archive(self, path: str) -> list[str]:
        return ["-Wl,--whole-archive", path, "-Wl,--no-whole-archive"]

    def link(self, request: LinkRequest, paths: Paths) -> Link:
        args = ["-shared"] if request.shared else []
        if request.soname:
            args.append(f"-Wl,-soname,{request.soname}")
        args += request.given_flags
        if not request.shared and not request.position_independent:
            args.append("-no-pie")
        flags, cut = request.flags, link_flags.first_library(request.flags)
        args += (*flags[:cut], *request.objects, *request.dep_libraries, *flags[cut:], *request.own_libraries)
        for folder in request.run_paths:
            if not folder.startswith("/"):  # relative to the binary, so that the output folder can be moved
                folder = f"$ORIGIN/{os.path.relpath(folder, os.path.dirname(request.output.path))}"
            args += ["-Xlinker", f"-rpath={folder.removesuffix('/.')}"]  # -Wl would cut it at a comma
        return Link(request.output, request.inputs, args, self.stamp(paths), request.checks)
