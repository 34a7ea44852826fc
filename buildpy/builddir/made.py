"""made.json: the files that buildpy made in the output folder, so that it deletes those and no others."""

import os
from collections.abc import Iterable
from zlib import crc32

from buildpy.builddir import files, owned
from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout
from buildpy.errors import UserError

NAME = "made.json"
KEPT = (".buildpy/", "gen/", "obj/")  # the folders that hold nothing of the user's


class Made(Stored, kw_only=True):
    """Paths start at the output folder. Object files are not listed, as the check's records have them."""

    built: list[str] = []  # by ninja, if their steps have run
    configured: list[str] = []
    checksums: dict[str, int] = {}  # of those that a configure left where files of the user's may lie

    def is_as_left(self, layout: Layout, name: str) -> bool:
        path = os.path.join(layout.out, name)
        return name not in self.checksums or (os.path.isfile(path) and crc32(files.read(path)) == self.checksums[name])


def load(layout: Layout) -> Made:
    return files.load_cache(layout.state(NAME), Made) or Made()


def claim(layout: Layout, paths: Iterable[str], *, now: bool = False) -> None:
    """Refuse a new output in whose place lies a file that buildpy did not make. With `now`, list them as configured."""
    names = [name for path in paths if not (name := path.removeprefix(f"{layout.out}/")).startswith(KEPT)]
    if not names or not (before := files.load_cache(layout.state(NAME), Made)):  # without the list, none can be told
        return
    new = sorted(set(names).difference(before.built, before.configured))
    for path in (os.path.join(layout.out, name) for name in new):
        if os.path.isfile(path):
            raise UserError(f"{path} is a new output, but buildpy did not make the file that is there", hint="move it")
    if new and now:
        before.configured += new
        files.save(layout.state(NAME), before)


def remove(layout: Layout, names: Iterable[str]) -> None:
    """Delete these files. Folders, and paths that lead out of the output folder, are left."""
    for path in (os.path.normpath(os.path.join(layout.out, name)) for name in names):
        if (os.path.isfile(path) or os.path.islink(path)) and owned.is_ours(path):
            owned.remove(path)
