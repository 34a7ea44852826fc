"""Configures a copy of the project as it was at a git revision, so that its kernels can be compiled."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from buildpy.affected import snapshot
from buildpy.affected.since import Since
from buildpy.builddir import files, owned, settings
from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import Layout, is_inside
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
        _lead_into_the_copy(since.top, work, copy)
        try:
            configure_folder(copy.ninja_dir, Request(unity=False), since.commit)
        except UserError as error:
            raise UserError(f"{revision} cannot be configured: {error.cause}", hint="name a later revision") from None
        yield Workbench(Folder(copy.ninja_dir))


def _lead_into_the_copy(top: str, work: str, copy: Layout) -> None:
    """An absolute path in a recipe, a flag or a link would have the old side read today's files."""

    def moved(text: bytes) -> bytes:
        path = rb"(?<![\w./])(?:-[IL]|-isystem|-iquote)?(%s(?![\w.+-])[^\s\"',:\]}*$]*)" % re.escape(os.fsencode(top))
        start = os.fsencode(work)
        return re.sub(path, lambda it: it[0].replace(it[1], start * os.path.exists(start + it[1]) + it[1]), text)

    paths = [f"{folder}/{name}" for folder, below, names in os.walk(work + top) for name in (*below, *names)]
    for path in dict.fromkeys((*paths, copy.state(settings.NAME))):
        if os.path.islink(path):
            if is_inside(target := os.readlink(path), top) and os.path.exists(work + target) and work + target != path:
                owned.remove(path)
                os.symlink(work + target, path)
        elif path.endswith((".yaml", ".yml")) or path == copy.state(settings.NAME):
            files.write_if_changed(path, moved(files.read(path)))


def counterparts(bench: Workbench, units: Sequence[Unit], folder: Folder) -> list[Unit]:
    """The copy's units for the same sources, and for those that have left the same targets."""
    sources, targets = {each.source for each in units}, {name for each in units for name in each.targets}
    archs, remaining = {arch.code for each in units for arch in each.archs}, every_unit(folder)
    earlier = every_unit(bench.folder)
    gone = {each.source for each in earlier} - {each.source for each in remaining}
    found, known = [], {name for each in remaining for name in each.targets}
    for unit in earlier:
        is_in_targets = not targets.isdisjoint(unit.targets)
        was_renamed = known.isdisjoint(unit.targets)
        if (unit.source in sources and (is_in_targets or was_renamed)) or (unit.source in gone and is_in_targets):
            unit.archs, unit.is_named = [each for each in unit.archs if each.code in archs], True
            found.append(unit)
    return found
