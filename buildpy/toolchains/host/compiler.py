"""gcc and clang, for C and C++. The C++ compiler also runs every link."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.errors import NotFound
from buildpy.graph.actions import DEPFILE, WATCH, Artifact, Link, Rule
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.staleness import tracked
from buildpy.system import probe as probing
from buildpy.toolchains import standards
from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.caches import CCACHE, SCCACHE, caches_in
from buildpy.toolchains.common_flags import code_flags, preprocessor_flags
from buildpy.toolchains.host import large_binaries, link_flags
from buildpy.toolchains.languages import CXX, C
from buildpy.toolchains.machine import Machine, target_flags

_SCRIPT = "tools/large.ld"
# ccache caches precompiled headers only with these settings. In depend mode it hashes each header, and so misses no
# #define.
_CCACHE_WITH_PRECOMPILED = "CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 CCACHE_DIRECT=1 "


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
    has_device_code: bool
    has_embedded_files: bool


class Host(Toolchain, frozen=True, kw_only=True):
    id: str  # gcc or clang
    machine: Machine = Machine()
    archiver: str = "ar"
    objcopy: str = "objcopy"
    own_assembler: str = ""
    linker_takes_script: bool = True

    NAMES: ClassVar[tuple[str, ...]]
    X: ClassVar[str]  # the language, as -x takes it
    TITLE: ClassVar[str]

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        yield from cls.NAMES

    @classmethod
    def probe(cls, path: str, search: Search) -> "Host":
        start = [path, *target_flags(search.flags), *([f"--sysroot={search.sysroot}"] if search.sysroot else [])]
        tools = [f"-print-prog-name={name}" for name in ("cc1plus", "ar", "llvm-ar", "objcopy", "as")]
        questions = [["-x", cls.X, "-E", "-dM", "-v", os.devnull], ["-Wl,--version"], *([each] for each in tools)]
        (works, macros), (_, linker), *answers = probing.run_all([start + each for each in questions], with_errors=True)
        # A relocated gcc, such as conda's, answers with paths like bin/../libexec.
        paths = (re.findall(r"^/.*", text, re.M) for _, text in answers)
        back_end, ar, llvm_ar, objcopy, assembler = (_direct(found[-1]) if found else "" for found in paths)
        values = dict(re.findall(r"#define __(GNUC\w*|clang_\w+)__ (\d+)", macros))
        if not works or "GNUC" not in values:
            hint = f"name gcc or clang with {cls.LANGUAGE.option}"
            raise probing.failure(f"{path} does not work as a {cls.LANGUAGE.title} compiler", macros, hint)
        if "clang_major" in values:
            name, parts = "clang", ("clang_major", "clang_minor", "clang_patchlevel")
        else:
            name, parts = "gcc", ("GNUC", "GNUC_MINOR", "GNUC_PATCHLEVEL")
        triple = "".join(re.findall(r"^Target: (\S+)", macros, re.M)[:1])
        sysroot = "".join(re.findall(r" -isysroot (\S+)", macros)[:1])
        return cls(
            path=path,
            id=name,
            version=".".join(values.get(part, "0") for part in parts),
            default_std=standards.default_year(macros),
            # The driver may be a wrapper that stays the same when the compiler behind it is upgraded.
            files=(path, back_end) if back_end else (path,),
            machine=_machine(start, triple, sysroot),
            # To list the symbols of objects for LTO, ar needs a plugin. Only the system's ar finds one by itself.
            archiver=llvm_ar if name == "clang" and llvm_ar else _with_plugin(path, ar),
            objcopy=objcopy or "objcopy",
            own_assembler=assembler,
            linker_takes_script=large_binaries.linker_takes_script(linker),
        )

    def describe(self) -> str:
        return f"{self.id} {self.version} ({self.path})" + (f" for {self.cpu}" if self.machine.is_cross else "")

    @property
    def cpu(self) -> str:
        return self.machine.cpu

    @property
    def assembler(self) -> str:
        return self.own_assembler or "as" if self.id == "gcc" else ""

    def program(self, paths: Paths) -> list[str]:
        return [paths.program(self.path), *self.machine.flags]

    def editor_program(self, paths: Paths) -> list[str]:
        return self.program(paths)

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        return super().variables(launcher, paths) | self.binutils(paths)

    def binutils(self, paths: Paths) -> dict[str, list[str]]:
        """The variables for the tools that handle its objects."""
        named = {"ar": self.archiver, "objcopy": self.objcopy}
        return {self.prefix + name: [paths.program(path) if "/" in path else path] for name, path in named.items()}

    def trial(self, flag: str) -> list[str]:
        return [self.path, *self.machine.flags, "-x", self.X, "-Werror", "-fsyntax-only", flag, os.devnull]

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        args = ["-x", f"{self.X}-header" if unit.precompiles else self.X]
        if unit.precompiles and self.id == "clang":  # else it refuses its own output once a header is touched
            args += ("-Xclang", "-fno-pch-timestamp")
        if unit.precompiled:
            args += ("-Winvalid-pch", "-include", unit.precompiled)
        args += (*preprocessor_flags(unit), *unit.weak_flags, *OPTIMIZATION[unit.build_type])
        if unit.std:
            args.append(f"-std={unit.std}")
        return [*args, *code_flags(unit), *unit.host_flags, *unit.flags]

    def with_response_file(self, unit: Unit, path: str) -> Unit:
        """Before gcc 14 the driver writes a response file's contents out again, and fails on their length."""
        return replace(unit, host_flags=[f"@{path}" if self.id == "clang" else f"-Wp,@{path}", *unit.host_flags])

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        name = self.name
        command = f"{WATCH}${name}_launched $flags -MD -MF $out.d -c $source -o $out"
        caches = caches_in([*launcher, self.path])
        settings = _CCACHE_WITH_PRECOMPILED if CCACHE in caches else ""
        # sccache goes by the preprocessor's output, where a changed #define shows only with -dD.
        macros = " -dD" if SCCACHE in caches else ""
        return {
            name: Rule(self.TITLE, command, DEPFILE),
            f"{name}_header": Rule("PCH", settings + command.replace(" -MD", f"{macros} -MD"), DEPFILE),
            f"{name}_after_header": Rule(self.TITLE, settings + command, DEPFILE),
        }

    def rule_for(self, unit: Unit) -> str:
        return self.name + ("_header" if unit.precompiles else "_after_header" if unit.precompiled else "")

    @property
    def precompiled_ending(self) -> str:
        return ".pch" if self.id == "clang" else ".gch"

    @property
    def precompiles_movably(self) -> bool:
        """Whether its precompiled headers work in another folder. clang's hold absolute paths."""
        return self.id != "clang"


class HostC(Host, frozen=True):
    LANGUAGE = C
    NAMES = ("cc", "gcc", "clang")
    VARIABLES = (*Host.VARIABLES, "C_INCLUDE_PATH")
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
    VARIABLES = (*Host.VARIABLES, "CPLUS_INCLUDE_PATH")
    X = "c++"
    TITLE = "CXX"

    def openmp_flag(self) -> str:
        trial = [self.path, *self.machine.flags, "-fopenmp", "-x", "c++", "-include", "omp.h", "-M", os.devnull]
        if not probing.run(trial)[0]:
            raise NotFound(f"{self.path} has no omp.h; install its OpenMP library")
        return "-fopenmp"

    def whole_archive(self, path: str) -> list[str]:
        return ["-Wl,--whole-archive", path, "-Wl,--no-whole-archive"]

    def link(self, request: LinkRequest, paths: Paths) -> Link:
        args = ["-shared"] if request.shared else []
        if request.soname:
            args.append(f"-Wl,-soname,{request.soname}")
        run_paths = []
        for folder in request.run_paths:
            if not folder.startswith(("/", "$ORIGIN")):  # from the binary, so that the output folder can be moved
                folder = f"$ORIGIN/{os.path.relpath(folder, os.path.dirname(request.output.path))}"
            run_paths += ["-Xlinker", f"-rpath={folder.removesuffix('/.')}"]  # -Wl would cut it at a comma
        # Another run path, such as that of conda's LDFLAGS, may lead to an older install of this project's libraries.
        if any("-rpath" in flag for flag in request.given_flags):
            args, run_paths = args + run_paths, []
        elif any("-rpath" in flag for flag in (*request.flags, *request.dep_libraries, *request.own_libraries)):
            own = max((at + 1 for at, each in enumerate(run_paths) if each.startswith("-rpath=$ORIGIN")), default=0)
            args, run_paths = args + run_paths[:own], run_paths[own:]
        args += request.given_flags
        if not request.shared and not request.position_independent:
            args.append("-no-pie")
        first, whole, last = link_flags.around_deps(request.flags, request.dep_libraries)
        args += (*first, *request.objects, *whole, *request.dep_libraries, *last, *request.own_libraries)
        args += run_paths
        inputs, may_be_large = request.inputs, request.has_device_code or request.has_embedded_files
        if may_be_large and large_binaries.applies(self.linker_takes_script, [*request.given_flags, *request.flags]):
            inputs = [*inputs, paths.state(_SCRIPT)]
            args.append(f"-Wl,-T,{paths.state(_SCRIPT)}")
            if request.has_embedded_files and self.cpu == "x86_64":  # else it turns each pointer into a distance
                args.append("-Wl,--no-relax")
        return Link(request.output, inputs, args, self.name, request.checks)

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        return {paths.layout.state(_SCRIPT): large_binaries.SCRIPT}


def _machine(start: list[str], triple: str, built_in_sysroot: str) -> Machine:
    named = [flag.partition("=")[2] for flag in start if flag.startswith("--sysroot=")]
    sysroot = tracked.realpath(named[0] if named else built_in_sysroot or "/")
    found = Machine(triple=triple, flags=tuple(start[1:]), sysroot="" if sysroot == "/" else sysroot)
    if not found.is_cross:
        return replace(found, flags=tuple(f"--sysroot={each}" for each in named))
    library = _last_line(probing.run([*start, "-print-file-name=libc.so.6"])[1])
    above = re.sub(r"(/usr)?/lib(64)?(/[^/]+)?/libc\.so\.6$", "", os.path.normpath(library))
    return replace(found, loader_root=found.sysroot or (above if above.startswith("/") else ""))


def _with_plugin(compiler: str, ar: str) -> str:
    """The gcc-ar beside a compiler, which starts ar with gcc's LTO plugin; or else `ar`."""
    folder, name = os.path.split(compiler)
    wrapper = os.path.join(folder, re.sub(r"(g\+\+|c\+\+|gcc|cc)(-[\d.]+)?$", r"gcc-ar\2", name))
    return wrapper if ar and "gcc-ar" in wrapper and tracked.is_file(wrapper) else ar or "ar"


def _direct(path: str) -> str:
    """Resolve the links in a program's folder, but keep its name, which may choose what it does."""
    return f"{tracked.realpath(os.path.dirname(path))}/{os.path.basename(path)}"


def _last_line(text: str) -> str:
    """The last line of an answer, as a wrapper may print something of its own first."""
    return text.strip().rpartition("\n")[2]
