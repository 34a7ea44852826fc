"""plan.json: the plan as `buildpy plan --json` prints it and `buildpy.configure` returns it.

Paths start at the root.
"""

from msgspec import Struct

from buildpy.builddir.files import Stored

NAME = "plan.json"


class Source(Struct, omit_defaults=True, gc=False):
    path: str
    language: str
    archs: list[str]
    why: tuple[str, ...] = ()  # each decision that affected it, with its recipe line


class Drop(Struct, omit_defaults=True, gc=False):
    path: str
    reason: str
    hint: str = ""  # what would bring it back


class Target(Struct, omit_defaults=True, gc=False):
    kind: str
    status: str  # "built" or "skipped"
    deps: list[str]
    sources: list[Source]
    dropped: list[Drop]
    where: str
    reason: str | None = None
    hint: str = ""
    skipped_deps: tuple[str, ...] = ()
    embedded: tuple[Source, ...] = ()
    excluded: tuple[Drop, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    why: tuple[str, ...] = ()
    build_by_default: bool = True


class Plan(Stored, kw_only=True):
    archs: list[str]
    dtypes: list[str]
    targets: dict[str, Target]
    groups: dict[str, list[str]]  # every member, built or not
    options: dict[str, bool | int | str | list[str]]
    project: str
    build_type: str
    excluded: list[Drop]  # files that `exclude` kept out of a `foreach`
