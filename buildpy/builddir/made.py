"""made.json: the files that buildpy made in the output folder, so that it deletes those and no others."""

import os
from collections.abc import Iterable

from buildpy.builddir import files, owned
from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout

NAME = "made.json"


class Made(Stored, kw_only=True):
    """Paths start at the output folder. Object files are not listed, as the check's records have them."""

    built: list[str] = []  # by ninja, if their steps have run
    configured: list[str] = []


def load(layout: Layout) -> Made:
    return files.load_cache(layout.state(NAME), Made) or Made()


def remove(layout: Layout, names: Iterable[str]) -> None:
    """Delete these files. Folders, and paths that lead out of the output folder, are left."""
    for path in (os.path.normpath(os.path.join(layout.out, name)) for name in names):
        if (os.path.isfile(path) or os.path.islink(path)) and owned.is_ours(path):
            owned.remove(path)
