"""made.json: the files that buildpy made in the output folder, so that it deletes those and no others."""

import os
import shutil

from buildpy.builddir import files
from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout, is_inside

NAME = "made.json"


class Made(Stored, kw_only=True):
    """Paths start at the output folder. Object files are not listed, as `clean` deletes all of obj/."""

    built: list[str] = []  # by ninja
    configured: list[str] = []


def load(layout: Layout) -> Made:
    return files.load_cache(layout.state(NAME), Made) or Made()


def remove(layout: Layout, names: set[str]) -> None:
    """Delete these files. Folders, and paths that lead out of the output folder, are left."""
    for name in names:
        path = os.path.normpath(os.path.join(layout.out, name))
        if is_inside(os.path.realpath(os.path.dirname(path)), os.path.realpath(layout.out)) and not (
            os.path.isdir(path) and not os.path.islink(path)
        ):
            files.remove(path)


def clean(layout: Layout) -> None:
    remove(layout, set(load(layout).built))
    shutil.rmtree(f"{layout.out}/obj", ignore_errors=True)
