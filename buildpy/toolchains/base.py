"""The base class of toolchains. A toolchain is one installed compiler; its fields are what probing it found."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.errors import Place, UserError
from buildpy.graph.actions import LONG_COMMAND, Artifact, Compile, Flags, Rule
from buildpy.graph.unit import Unit
from buildpy.ninja.program import ELSEWHERE, IN_DEPFILES, Untrackable, check_trackable
from buildpy.system.size import GIB
from buildpy.toolchains import caches, common_flags, machine
from buildpy.toolchains.languages import Language

is_plain_path = re.compile(r"[A-Za-z0-9_./][A-Za-z0-9_./+-]{0,150}").fullmatch  # such a path needs no further check
Run = Callable[[Sequence[str]], tuple[str, str]]  # runs a command, and returns its output and its errors


class Search(Struct, frozen=True):
    """The settings that affect finding and probing a compiler."""

    environment: Mapping[str, str] = {}
    flags: Sequence[str] = ()  # the user's, for this language
    named_cxx: str = ""
    host: "Toolchain | None" = None  # when probing for a language that has a `host_role`
    sysroot: str = ""
    target_toolkit: str = ""  # in a cross build, a folder with the GPU toolkit's headers and libraries for the target
    cross_cpu: str = ""  # when probing for a GPU language in a cross build


class PreparedCompile(Struct, frozen=True, gc=False):
    """The command line that a toolchain made for a `Unit`."""

    flags: Flags
    unit: Unit
    digest: bytes  # a hash of the command, which goes into the name of each object
    full_args: list[str]  # as `flags.args`, but with none moved to a response file
    response_file: tuple[str, bytes] | None  # its path and contents
    is_profiled: bool  # it writes or reads one of gcc's profiles
    keeps_files: bool  # it leaves its temporary files


class Fault(Struct, frozen=True):
    cause: str
    hint: str


class Toolchain(Struct, frozen=True, kw_only=True, dict=True):
    path: str
    version: str
    default_std: int  # the year of the standard that it uses when given none
    files: tuple[str, ...]  # the compiler's own files; if one changes, it is probed again
    prefix: str = ""  # NATIVE, for the compilers that a cross build has for this machine

    LANGUAGE: ClassVar[Language]
    ENVIRONMENT: ClassVar[Mapping[str, str]] = {}  # set whenever it runs
    # Variables that it is known to read. The watcher cannot see a script, or a compiler behind a cache, read them.
    VARIABLES: ClassVar[tuple[str, ...]] = ("CPATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS")
    PREPROCESS: ClassVar[str] = "-E"  # the flag that runs the preprocessor for every pass
    CCACHE_SETTINGS: ClassVar[tuple[str, ...]] = ()
    UNTRACKABLE: ClassVar[Untrackable] = IN_DEPFILES
    UNUSABLE_IN_PATHS: ClassVar[str] = ""  # characters that the compiler itself fails on

    @cached_property
    def name(self) -> str:
        """The name of its ninja rule, and the start of the names of its ninja variables."""
        return self.prefix + self.LANGUAGE.name

    @property
    def cpu(self) -> str:
        """The CPU that it compiles for."""
        return machine.this_cpu()

    @property
    def assembler(self) -> str:
        """Its assembler, as a path or a name on the PATH. Empty if that is built in."""
        return ""

    # Finding it

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        raise NotImplementedError

    @classmethod
    def accepts(cls, path: str) -> bool:
        """Whether a program is a compiler of this type."""
        return True

    @classmethod
    def probe(cls, path: str, search: Search) -> "Toolchain":
        raise NotImplementedError

    @classmethod
    def jobserver_environment(cls, path: str, compiles: Sequence[Sequence[str]]) -> dict[str, str]:
        """The variables that make its threads take tokens from a jobserver, if it can do that."""
        return {}

    @classmethod
    def preprocess(cls, command: Sequence[str], source: str, run: Run) -> tuple[list[str], list[str]]:
        """The text of each pass of the preprocessor; and the toolkit's folders, if they are no system folders."""
        text = re.sub(r"(?m)^// __CLANG_OFFLOAD_BUNDLE__.*", "", run([*command, "-E", source])[0])
        first, *passes = re.split(r'(?m)^(?=# 1 "<built-in>" 1\n# 1 "<built-in>" 3$)', text)
        return passes or [first], []

    @classmethod
    def lower(cls, command: Sequence[str], compiled: str, text: str, made_by: bytes, run: Run) -> None:
        """Write two files for the host's side of a source, with which `command` ends.

        In the object, every function is whole, and every call has a relocation. The text is the compiler's lowered
        form of those functions. `made_by` is what the usual object says of its host compiler.
        """
        for flags, output in common_flags.lowering_runs(compiled, text, made_by):
            run([*command, *flags, "-c", "-o", output])

    def describe(self) -> str:
        raise NotImplementedError

    def faults(self) -> list[Fault]:
        """What would fail in a build, though the probe passed."""
        return []

    def trial(self, flag: str) -> list[str]:
        """A command that succeeds only if the compiler knows a flag."""
        raise NotImplementedError

    # Compiling

    def prepare(self, unit: Unit, paths: Paths, budget: int) -> PreparedCompile:
        """Make the command line for a unit. `budget` is the memory of the whole build."""
        threads, rule = self.threads(unit, budget), self.rule_for(unit)
        args = full_args = self.arguments(unit, threads)
        text = "\0".join([rule, *args]).encode(errors="surrogateescape")
        digest = blake2b(text, digest_size=16).digest()
        implicit: tuple[str, ...] = ()
        response_file = None
        if len(text) > LONG_COMMAND:
            # Named by its contents, so that a compiler cache sees a change in the command.
            held = common_flags.response_text(unit)
            path = paths.state(f"flags/{blake2b(held, digest_size=16).hexdigest()}.rsp")
            response_file = paths.absolute(path), held
            rest = replace(unit, defines=(), include_dirs=(), system_include_dirs=(), force_includes=())
            args = self.arguments(self.with_response_file(rest, path), threads)
            implicit += (path,)
        has_own_flags = bool(unit.flags or unit.host_flags or unit.weak_flags)
        if keeps_files := has_own_flags and common_flags.keeps_files(text):
            rule, args = self.keeping_apart(rule, args)
        rdc = unit.rdc and bool(unit.archs) and not unit.binary
        memory, is_stated = (unit.memory or self.LANGUAGE.memory) * threads, unit.memory is not None
        flags = Flags(rule, self.name, args, unit.archs, rdc, unit.binary, threads, memory, is_stated, implicit)
        is_profiled = has_own_flags and common_flags.is_profiled(text)
        return PreparedCompile(flags, unit, digest, full_args, response_file, is_profiled, keeps_files)

    def compile(self, flags: Flags, source: str, output: str, owner: str, after: tuple[str, ...]) -> Compile:
        seconds = max(flags.memory / GIB, len(flags.archs))  # a compile grows with its archs and its `memory`
        return Compile(Artifact(output, owner, flags.archs, flags.rdc), source, flags, after, seconds)

    def check_path(self, path: str, at: Place) -> None:
        """Refuse a source or an include folder whose path the compiler or ninja cannot handle."""
        for character in filter(path.__contains__, self.UNUSABLE_IN_PATHS):
            raise UserError(f"{self.path} cannot take {path!r}, as the path holds {character!r}", at, ELSEWHERE)
        check_trackable(path, self.UNTRACKABLE, at)

    def check_source(self, source: str, at: Place) -> None:
        self.check_path(source, at)
        if source[0] in "-@":
            raise UserError(f"a compiler would read '{source}' as a flag", at, "rename the file")

    def threads(self, unit: Unit, budget: int) -> int:
        return 1

    def rule_for(self, unit: Unit) -> str:
        return self.name

    def keeping_apart(self, rule: str, args: list[str]) -> tuple[str, list[str]]:
        """The rule and arguments by which a compile keeps its temporary files in its object's folder."""
        return rule, common_flags.beside_the_object(args)

    def for_host(self, flag: str) -> str:
        """A flag of gcc and clang, as this compiler takes it."""
        return flag

    def standard_for(self, std: str) -> str:
        """The nearest supported standard to the one that a recipe asks for."""
        return std

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        raise NotImplementedError

    def with_response_file(self, unit: Unit, path: str) -> Unit:
        """The unit, reading the preprocessor's flags from a file."""
        return replace(unit, flags=[f"@{path}", *unit.flags])

    def editor_arguments(self, unit: Unit, args: list[str], paths: Paths) -> list[str]:
        """The same compile, as clangd accepts it."""
        return args

    # What its actions need in build.ninja, and beside it

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        raise NotImplementedError

    def rule_for_paths(self, rule: Rule, characters: Container[str]) -> Rule:
        """Adapt one of its rules to a project whose paths hold these special characters."""
        return rule

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        """$LANGUAGE starts the compiler, and $LANGUAGE_launched starts it by way of the launcher."""
        name, program = self.name, self.program(paths)
        environment = [f"{variable}={value}" for variable, value in self.ENVIRONMENT.items()]
        used = caches.caches_in([*launcher, self.path])
        cache = ["CCACHE_NOHASHDIR=1", *self.CCACHE_SETTINGS] if caches.CCACHE in used else []
        cache += caches.wrapper_args(paths, name, self.PREPROCESS, self.assembler, launcher) if used else []
        return {name: environment + program, f"{name}_launched": [*environment, *cache, *launcher, *program]}

    def direct(self, paths: Paths) -> list[str]:
        """What starts a compile with no launcher. Variables to set may come first, as in a shell."""
        return [*(f"{name}={value}" for name, value in self.ENVIRONMENT.items()), *self.program(paths)]

    def program(self, paths: Paths) -> list[str]:
        return [paths.program(self.path)]

    def editor_program(self, paths: Paths) -> list[str]:
        return [paths.program(self.path)]

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        """Files that configure must write for it, by absolute path."""
        return {}
