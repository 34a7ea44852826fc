"""The batches of a unity build, as they are remembered. Sources are spelled as in commands."""

from collections.abc import Collection, Sequence

from buildpy.builddir import files
from buildpy.builddir.files import Signature, Stored
from buildpy.builddir.layout import Layout

NAME = "batches.json"  # a change to it configures again
SPLITS = "BUILDPY_SPLITS_BATCHES"  # a variable: the build deals with a batch that fails


class Batches(Stored, kw_only=True):
    # By target and size. A source that is gone keeps its place, as it may come back with another branch.
    groups: dict[str, list[list[str]]] = {}
    texts: dict[str, tuple[Signature, str]] = {}  # the digest with which each source is in its batch
    edited: list[str] = []  # those that differ from that, and so are compiled alone

    def split(self, parts: Sequence[Sequence[str]]) -> None:
        """Wherever the sources of `parts` share a batch."""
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


def load(layout: Layout) -> Batches:
    return files.load_cache(layout.state(NAME), Batches) or Batches()
