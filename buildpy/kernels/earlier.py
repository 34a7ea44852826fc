"""Configures a copy of the project as it was at a git revision, so that its kernels can be compiled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from buildpy.affected import snapshot
from buildpy.affected.since import Since
from buildpy.builddir import owned
from buildpy.builddir.folder import Folder
from buildpy.configuring.pipeline import configure_folder
from buildpy.errors import UserError
from buildpy.kernels.units import Unit, every_unit
from buildpy.kernels.workbench import Workbench
from buildpy.settings.request import Request


@contextmanager
def at_revision(folder: Folder, revision: str) -> Iterator[Workbench]:
    """The copy has today's settings. The checkout is untouched."""
    since = Since(folder.root, revision, folder.layout.manifest)
    with owned.scratch() as work:
        copy = snapshot.copy_of_revision(since, folder.layout, folder.settings, work)
        try:
            configure_folder(copy.ninja_dir, Request(unity=False), since.commit)
        except UserError as error:
            raise UserError(f"{revision} cannot be configured: {error.cause}", hint="name a later revision") from None
        yield Workbench(Folder(copy.ninja_dir))


def counterparts(bench: Workbench, units: Sequence[Unit], folder: Folder) -> list[Unit]:
    """The copy's units for the same sources, and for those that have left the same targets."""
    sources, targets = {each.source for each in units}, {name for each in units for name in each.targets}
    archs, remaining = {arch.code for each in units for arch in each.archs}, every_unit(folder)
    gone = {each.source for each in every_unit(bench.folder)} - {each.source for each in remaining}
    found = []
    for unit in every_unit(bench.folder):
        is_in_targets = not targets.isdisjoint(unit.targets)
        was_renamed = bench.graph.nodes.keys().isdisjoint(targets)
        if (unit.source in sources and (is_in_targets or was_renamed)) or (unit.source in gone and is_in_targets):
            unit.archs, unit.is_named = [each for each in unit.archs if each.code in archs], True
            found.append(unit)
    return found
