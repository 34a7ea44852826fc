"""The types of actions: compiles, links, archives and the other steps. Paths start at the folder where ninja runs."""

from typing import ClassVar

from msgspec import Struct

from buildpy.gpu.arch import Arch

LONG_COMMAND = 60_000  # bytes. The limit is 128 KiB, and compiler drivers add to what they pass on.


class Artifact(Struct, frozen=True, array_like=True, gc=False):
    """A file that an action makes."""

    path: str
    owner: str  # the target; for an object that several share, the first of them
    archs: tuple[Arch, ...] = ()  # the archs whose device code is certain to be in it
    rdc: bool = False  # it holds relocatable device code, which still needs a device link


class Rule(Struct, frozen=True):
    """A command that a toolchain runs, in ninja's syntax. Its variables are in `Graph.variables`."""

    title: str  # what ninja shows
    command: str  # a compile's has $flags and $source in it, and a step's may have $args. WATCH goes before each tool.
    header_list: str = ""  # of a compile: DEPFILE or PRINTED
    long_args: str = ""  # takes the place of $args when they are so long that they go into $out.rsp


WATCH = "$watch "
NATIVE = "native_"  # in a cross build, the prefix of the compilers for the machine that builds
BATCH = "_batch"  # the suffix of a unity batch's rule
# Beside the object of a batch that failed: the compiler's errors, and the groups that can share a compile.
BATCH_LOG, BATCH_PARTS = ".log", ".parts"
HOST = "host"  # the side of a GPU compile that is for no arch
DEPFILE, PRINTED = "depfile", "printed"  # how a compiler tells ninja which headers it read


class Flags(Struct, frozen=True, eq=False, array_like=True, gc=False):
    """One way to compile, shared by every source that is compiled that way."""

    rule: str
    language: str
    args: list[str]
    archs: tuple[Arch, ...]
    rdc: bool
    binary: bool  # the output is device code alone
    threads: int
    memory: int  # bytes for one compile, with all its threads
    memory_is_stated: bool  # by a recipe; otherwise it is a guess
    implicit: tuple[str, ...]  # files that every such compile depends on, and that no list of headers names


class Compile(Struct, frozen=True, gc=False):
    output: Artifact
    source: str
    flags: Flags
    after: tuple[str, ...]  # the `finished_path` of each command whose files it may include
    seconds: float  # a guess, so that the longest compiles start first
    members: tuple[str, ...] = ()  # for a unity batch: the sources that it includes

    KEEPS_OLD_TIME: ClassVar[bool] = False

    @property
    def inputs(self) -> list[str]:
        return [self.source]

    @property
    def implicit(self) -> tuple[str, ...]:
        return (*self.flags.implicit, *self.after, *self.members)

    @property
    def outputs(self) -> list[str]:
        return [self.output.path]

    @property
    def waits_for(self) -> tuple[str, ...]:
        return (self.source, *self.implicit)

    @property
    def role(self) -> str:
        return self.flags.language


class Part(Compile, frozen=True):
    """One of the commands that ninja runs in place of a compile. The last of them makes that compile's object."""

    side: str = ""  # the arch that it compiles, or HOST. Empty if it only joins other parts.
    args: tuple[str, ...] = ()  # its own, beyond the `flags` that it shares
    reads: tuple[str, ...] = ()  # the outputs of other parts

    @property
    def implicit(self) -> tuple[str, ...]:
        return (*self.flags.implicit, *self.after, *self.reads)

    @property
    def role(self) -> str:
        return self.flags.language if self.side else ""


class Step(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """Any action but a compile."""

    output: Artifact
    inputs: list[str]
    args: list[str]

    RULE: ClassVar[str]  # in templates/
    KEEPS_OLD_TIME: ClassVar[bool] = False  # the output's time may be older than the run that made it

    @property
    def rule(self) -> str:
        return self.RULE

    @property
    def outputs(self) -> list[str]:
        return [self.output.path]

    @property
    def implicit(self) -> tuple[str, ...]:
        """Files that it depends on, besides its inputs."""
        return ()

    @property
    def after(self) -> tuple[str, ...]:
        """Files that are made first, though a change to them does not run it again."""
        return ()

    @property
    def waits_for(self) -> tuple[str, ...]:
        return (*self.inputs, *self.implicit, *self.after)

    @property
    def role(self) -> str:
        """The name of the toolchain that it runs, if it runs one."""
        return ""

    @property
    def title(self) -> str:
        return ""


class Archive(Step, frozen=True):
    checks: tuple[str, ...] = ()  # the outputs of steps that must pass first
    then: tuple[str, ...] = ()  # a command to run afterwards

    RULE = "archive"

    @property
    def after(self) -> tuple[str, ...]:
        return self.checks


class Link(Step, frozen=True):
    linker: str  # the name of the toolchain
    checks: tuple[str, ...] = ()  # the outputs of steps that must pass first
    is_module: bool = False  # it is then checked for symbols that nothing defines
    then: tuple[str, ...] = ()  # a command to run afterwards
    vendored: tuple[str, ...] = ()  # the prebuilt shared libraries of the project that its flags lead to

    RULE = "link"
    OF_MODULE = "link_module"

    @property
    def rule(self) -> str:
        return self.OF_MODULE if self.is_module else self.RULE

    @property
    def after(self) -> tuple[str, ...]:
        return self.checks

    @property
    def role(self) -> str:
        return self.linker


class ToolchainStep(Step, frozen=True):
    """A step whose rule comes from the toolchain of a language."""

    language: str
    rule_name: str

    @property
    def rule(self) -> str:
        return self.rule_name

    @property
    def role(self) -> str:
        return self.language


class DeviceLink(ToolchainStep, frozen=True):
    pass


class Rewrite(ToolchainStep, frozen=True):
    """Makes a changed copy of one object."""


class Isolate(Step, frozen=True):
    """Makes a copy of an object whose calls reach its own kernels, whatever other objects the link holds."""

    report: str  # a second output, for `CheckLink`
    stamp: str

    RULE = "isolate"

    @property
    def outputs(self) -> list[str]:
        return [self.output.path, self.report]

    @property
    def implicit(self) -> tuple[str, ...]:
        return (self.stamp,)

    @property
    def title(self) -> str:
        return self.args[0]

    @property
    def variant(self) -> int:
        return int(self.args[-1].partition(",")[0])

    @property
    def matrix(self) -> str:
        return self.args[-1].partition(",")[2]


class CheckLink(Step, frozen=True):
    """Fails if a link of isolated objects could still launch the wrong kernel."""

    RULE = "check_link"

    @property
    def title(self) -> str:
        return self.output.owner


class CheckOverrides(CheckLink, frozen=True):
    """Fails if a unity batch would bring a symbol into a link that has another of that name."""

    RULE = "check_overrides"


class Symlink(Step, frozen=True):
    points_to: str

    RULE = "symlink"
    KEEPS_OLD_TIME = True

    @property
    def after(self) -> tuple[str, ...]:
        return (self.points_to,)


class Interface(Step, frozen=True):
    """Lists what a link reads of a shared library. Its users depend on the list, so most edits relink none of them."""

    links: tuple[str, ...]  # the library's symbolic links, which its users need in order to run

    RULE = "interface"
    KEEPS_OLD_TIME = True

    @property
    def after(self) -> tuple[str, ...]:
        return self.links


class Embed(Step, frozen=True):
    file: str

    RULE = "embed"

    @property
    def title(self) -> str:
        return self.file


class Copy(Step, frozen=True):
    """Copies a test's data file into the output folder."""

    RULE = "copy"

    @property
    def title(self) -> str:
        return self.inputs[0]


class Command(Step, frozen=True):
    """Runs the `run` of a recipe."""

    more_outputs: list[str]

    RULE = "command"
    KEEPS_OLD_TIME = True

    @property
    def outputs(self) -> list[str]:
        return [self.output.path, *self.more_outputs]

    @property
    def title(self) -> str:
        return self.output.owner


AnyStep = (
    Archive
    | Link
    | DeviceLink
    | Rewrite
    | Isolate
    | CheckLink
    | CheckOverrides
    | Symlink
    | Interface
    | Embed
    | Copy
    | Command
)
