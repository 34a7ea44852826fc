"""batches.json: which sources share a compile in a unity build. Paths are spelled as in commands."""

from collections.abc import Collection, Sequence

from buildpy.builddir import files
from buildpy.builddir.files import Signature, Stored
from buildpy.builddir.layout import Layout

NAME = "batches.json"  # changing this file makes the next build configure again
SPLITS = "BUILDPY_SPLITS_BATCHES"  # `buildpy build` sets this variable, as it splits a failed batch itself


class Batches(Stored, kw_only=True):
    # The batches, by target and batch size. A deleted source keeps its place, as another branch may bring it back.
    groups: dict[str, list[list[str]]] = {}
    texts: dict[str, tuple[Signature, str]] = {}  # each source's signature and digest when it joined its batch
    edited: list[str] = []  # sources that have changed since then, and so are compiled alone
    roles: dict[str, tuple[Signature, int]] = {}  # what each source's text meant to the link when it was last read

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
    """What the check of a link needs, if it takes batches from archives."""

    batches: dict[str, list[str]]  # their sources, by the name of their object in the archive
    inputs: list[str]


class Parts(Stored, kw_only=True):
    """What the check leaves when it fails: the groups of sources that can share a compile, and why."""

    parts: list[list[str]]
    reason: str


def load(layout: Layout) -> Batches:
    return files.load_cache(layout.state(NAME), Batches) or Batches()
