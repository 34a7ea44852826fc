"""`Builder` collects the actions of all targets, and `BuildSettings` holds the user's choices that go into them."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from buildpy.builddir.install import InstallFolders
from buildpy.errors import UserError
from buildpy.graph.actions import NATIVE, AnyStep, Compile, Flags, Part
from buildpy.graph.model import Tool
from buildpy.plan.model import Target
from buildpy.toolchains.base import PreparedCompile


class BuildSettings(Struct, frozen=True, kw_only=True):
    """The user's choices that go into commands."""

    build_type: str
    build_type_was_asked: bool
    flags: Mapping[str, Sequence[str]]  # as in the folder's settings
    standards: Mapping[str, str]
    install_folders: InstallFolders
    launchers: Mapping[str, Sequence[str]]
    memory: int
    is_for_wheel: bool
    is_watched: bool
    omits_precompiled: bool = False
    precompiles: bool = True  # if False, precompiled headers are included as plain text
    divides: bool = True  # if False, every compile is one command

    def for_build_machine(self) -> "BuildSettings":
        """For the programs that run during a cross build."""
        flags = {role.removeprefix(NATIVE): words for role, words in self.flags.items() if role.startswith(NATIVE)}
        return replace(self, flags=flags)


class Builder:
    def __init__(self) -> None:
        self.compiles: dict[str, Compile] = {}  # by output
        self.parts: dict[str, tuple[Part, ...]] = {}  # as in `Graph`
        self.undivided: dict[str, str] = {}  # why a compile was left whole by parts.py, by output
        self.steps: dict[str, AnyStep] = {}
        self.prepared: dict[Flags, PreparedCompile] = {}
        self.files: dict[str, bytes] = {}  # for configure to write, by absolute path
        self.tools: dict[str, Tool] = {}  # by role
        self.precompiled: set[str] = set()  # the outputs that are precompiled headers
        self.batching: dict[tuple[str, str], str] = {}  # why a source is or is not in a batch, by target and source
        self.notes: dict[str, None] = {}  # for the user
        self.special_characters: dict[str, set[str]] = {}  # in the paths of sources and headers, by toolchain
        self.producer_of: dict[str, Target] = {}  # by product
        self.compiles_of: dict[str, list[str]] = {}  # outputs, by target
        self.steps_of: dict[str, list[str]] = {}

    def add_compile(self, new: Compile) -> Compile:
        """Equal compiles have the same output, and become one."""
        path = new.output.path
        self.compiles_of.setdefault(new.output.owner, []).append(path)
        known = self.compiles.setdefault(path, new)
        if known is not new:
            # Prefer a recipe's figure for memory to an estimate; otherwise take the larger.
            best = max(known, new, key=lambda each: (each.flags.memory_is_stated, each.flags.memory))
            after = tuple(dict.fromkeys(known.after + new.after))
            known = self.compiles[path] = replace(best, output=known.output, after=after)
        return known

    def add(self, step: AnyStep, user: str = "") -> str:
        """Add a step and return its output. `user` is the target that needs it, if that is not its owner."""
        self.steps[step.output.path] = step
        self.steps_of.setdefault(user or step.output.owner, []).append(step.output.path)
        return step.output.path

    def claim(self, path: str, target: Target) -> str:
        other = self.producer_of.setdefault(path, target)
        if other is not target:
            cause = f"'{target.name}' and '{other.name}' both write {path}"
            raise UserError(cause, target.at, "change one's output_name or outputs")
        return path
