"""batches.json: which sources share a compile in a unity build. Paths are spelled as in commands."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from hashlib import blake2b

from buildpy.builddir import files, owned
from buildpy.builddir.files import Signature, Stored
from buildpy.builddir.layout import Layout

NAME = "batches.json"  # changing this file makes the next build configure again
SPLITS = "BUILDPY_SPLITS_BATCHES"  # `buildpy build` sets this variable, as it splits a failed batch itself
STUBS = "unity"  # the folder of each batch's source and job
_FOUND, _PASSED = "roles.json", "passed"


class Role(IntEnum):
    """What a source's object means to a link. Each asks more of a batch than the last."""

    PLAIN = 0
    HAS_MAIN = 1
    RUNS_AT_START = 2
    SORTED_BY_LINKER = 3  # it has a constructor attribute, a weak symbol or a section of its own


class _Found(Stored, kw_only=True):
    roles: dict[str, Role] = {}


class Batches(Stored, kw_only=True):
    # The batches, by target and batch size. A deleted source keeps its place, as another branch may bring it back.
    groups: dict[str, list[list[str]]] = {}
    texts: dict[str, tuple[Signature, str]] = {}  # each source's signature and digest when it joined its batch
    edited: list[str] = []  # sources that have changed since then, and so are compiled alone
    roles: dict[str, tuple[Signature, Role]] = {}  # as guessed from each source's text when it was last read
    allowed: dict[str, Role] = {}  # the highest role that each source may have where it is now

    def split(self, parts: Sequence[Sequence[str]]) -> None:
        """Split every batch that holds all the sources of `parts` into those parts, and the rest."""
        moved = {source for part in parts for source in part}
        for batches in self.groups.values():
            for batch in [each for each in batches if moved.issubset(each)]:
                batches.remove(batch)
                batches += filter(None, (*map(list, parts), [source for source in batch if source not in moved]))

    def rejoin(self, sources: Collection[str], before: "Batches") -> None:
        """Undo the splits of the batches that held these sources."""
        for name, earlier in before.groups.items():
            for batch in (each for each in earlier if not set(each).isdisjoint(sources)):
                self.groups[name] = [*(each for each in self.groups[name] if each[0] not in batch), batch]


class Job(Stored, kw_only=True):
    """What the check of one batch needs."""

    sources: list[str]
    stub: str  # includes them, one on each line
    way_back: str  # what stands before their paths when the stub has included them
    language: str
    command: list[str]  # that compiles one of them, with no launcher, source or output. It may start with variables.
    batch_flags: list[str]


class Linked(Stored, kw_only=True):
    """What the check of a link needs, if it takes batches from archives, or wraps symbols."""

    batches: dict[str, list[str]]  # their sources, by the name of their object in the archive
    whole: dict[str, list[str]]  # the same for those that the link takes in any case
    wrapped: list[str]
    inputs: list[str]
    words: list[str]  # its flags and libraries
    shared: dict[str, list[str]] = {}  # the batches of the project's shared libraries in it, by their objects' paths
    exports: bool = False  # a symbol may be looked up by name, once the program runs
    is_open: bool = False  # it is an installed archive's, of whose objects a user's link may take any


class Parts(Stored, kw_only=True):
    """What the check leaves when it fails: the groups of sources that can share a compile, and why."""

    parts: list[list[str]]
    reason: str
    broken: list[str] = []  # the sources on which the preprocessor fails
    needs_own_objects: bool = False  # to compile them apart and join the objects would not do


class _Passed(Stored, kw_only=True):
    roles: dict[str, Role]
    log: bytes  # the watcher's, of the check


def job_name(step: str) -> str:
    return f"{STUBS}/{step}.json"


def load(layout: Layout) -> Batches:
    return files.load_cache(layout.state(NAME), Batches) or Batches()


def found_roles(layout: Layout) -> dict[str, Role]:
    """What the checks of batches have seen. It has a file of its own, as news of it alone need not configure again."""
    return (files.load_cache(layout.state(_FOUND), _Found) or _Found()).roles


def note_roles(layout: Layout, roles: Mapping[str, Role]) -> None:
    """A role never falls, as an object of the source's earlier text may be brought back."""
    with files.locked(layout.state("splitting")):
        known = found_roles(layout)
        if higher := {source: role for source, role in roles.items() if role > known.get(source, Role.PLAIN)}:
            files.save(layout.state(_FOUND), _Found(roles=known | higher))


def misplaced(layout: Layout, roles: Mapping[str, Role]) -> list[str]:
    """The sources whose roles are more than their places in their batches allow."""
    allowed = load(layout).allowed if roles else {}
    return [source for source, role in roles.items() if role > allowed.get(source, Role.PLAIN)]


def note_passed(layout: Layout, job: Job, group: Sequence[str], roles: dict[str, Role], log: bytes) -> None:
    """Note that some of a job's sources can share a compile. That holds for this run of `buildpy build` alone."""
    files.save(_note_of(layout, job, group), _Passed(roles=roles, log=log))


def passed(layout: Layout, job: Job) -> bytes | None:
    """The watcher's log of the check, if a batch has passed it in this run."""
    note = files.load_cache(_note_of(layout, job, job.sources), _Passed)
    return note.log if note and not misplaced(layout, note.roles) else None


def forget_passed(layout: Layout) -> None:
    owned.remove_tree(layout.state(_PASSED))


def _note_of(layout: Layout, job: Job, group: Sequence[str]) -> str:
    return layout.state(f"{_PASSED}/{blake2b(ascii((job.command, list(group))).encode(), digest_size=16).hexdigest()}")


def split_now(layout: Layout, parts: Sequence[Sequence[str]]) -> None:
    """Split a batch from within a step, while others may do so too."""
    with files.locked(layout.state("splitting")):
        known = load(layout)
        known.split(parts)
        files.save(layout.state(NAME), known)
