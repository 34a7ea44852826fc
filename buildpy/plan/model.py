"""What the planner hands to later stages. Paths are absolute."""

from collections.abc import Sequence

from msgspec import Struct

from buildpy.errors import Place
from buildpy.gpu.arch import Arch
from buildpy.prepare.generator import Job
from buildpy.prepare.scope import Scope
from buildpy.recipe.expression import Names
from buildpy.recipe.keys import FileKeys, Public, TargetKeys

NO_KEYS = Public()
LINKED = frozenset({"shared_library", "python_module", "executable", "test", "benchmark"})
COMPILING = LINKED | {"static_library", "object_library", "device_binary"}


class Reason(Struct, frozen=True):
    """Why something is left out. The text names the recipe line; the hint says what would bring it back."""

    text: str
    hint: str = ""


class File(Struct, frozen=True, gc=False):
    path: str
    language: str  # empty for an embedded file
    archs: tuple[Arch, ...]
    keys: FileKeys  # the target's, with those of its filters and source sets laid over
    why: tuple[str, ...] = ()


class Target(Struct, eq=False):
    name: str
    at: Place
    keys: TargetKeys  # with its own public keys laid over
    scope: Scope
    names: Names
    public: Public = NO_KEYS
    reasons: Sequence[Reason] = ()  # a target with any is skipped
    why: tuple[str, ...] = ()
    # Filled in as the plan is resolved:
    files: Sequence[File] = ()
    embedded: Sequence[File] = ()
    embeds: bool = False  # it gets NAME_embed.h, even when filters leave that empty
    dropped: Sequence[tuple[str, Sequence[Reason]]] = ()
    excluded: Sequence[tuple[str, Reason]] = ()
    macros: tuple[str, ...] = ()  # from define_if_excluded
    deps: tuple["Target", ...] = ()  # those that are built
    public_deps: tuple["Target", ...] = ()
    skipped_deps: tuple["Target", ...] = ()
    folder: str = ""  # where an external was found, or where a target's `sources_from` was
    inputs: Sequence[str] = ()
    mentions: Sequence[str] = ()  # paths in the output folder that a command's arguments name
    outputs: Sequence[str] = ()  # of a command
    job: Job | None = None  # of a command that runs at build time

    @property
    def file_name(self) -> str:
        return self.keys.output_name or self.name.removeprefix(self.scope.prefix)


class Graph(Struct, frozen=True):
    targets: dict[str, Target]  # every one, in the recipes' order
    built: list[Target]  # each after its deps
    groups: dict[str, list[Target]]
    scopes: list[Scope]
    excluded: list[tuple[str, Reason]]  # files that `exclude` kept out of a `foreach`
