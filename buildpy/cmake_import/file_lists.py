"""Finds short globs that stand for a list of files."""

import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.recipe.globs import has_magic
from buildpy.recipe.listing import Listing
from buildpy.toolchains.file_kinds import is_header

_FILES_FOR_AN_EXCLUSION = 4


class FileLists:
    def __init__(self, model: Model) -> None:
        self._build, self._listing = model.users_build, Listing()
        self._written: dict[str, None] = {}  # the project's own globs
        for event in model.trace.of("file"):
            if event.is_own and event.args[0] in ("GLOB", "GLOB_RECURSE"):
                for word in filter(has_magic, event.words[2:]):
                    folder, name = os.path.split(os.path.normpath(os.path.join(event.folder, word)))
                    self._written[f"{folder}/{'**/' * (event.args[0] != 'GLOB')}{name}"] = None

    def named(
        self, paths: list[str], folder: str, others: Collection[str] | None = None
    ) -> tuple[list[str], list[str]]:
        """Globs and files, and the files to exclude. Without `others`, a glob finds just `paths`.

        With them, it may also find those, which the target lists elsewhere, and a few that are then excluded.
        """
        left, named, excluded = dict.fromkeys(paths), list[str](), list[str]()
        allowed = {*paths, *(others or ())}
        for pattern in self._written:
            found = [path for path in self._listing.glob(pattern) if not is_header(path) or path in left]
            new, foreign = [path for path in found if path in left], [path for path in found if path not in allowed]
            has_few_foreign = len(foreign) * _FILES_FOR_AN_EXCLUSION <= (0 if others is None else len(new))
            if new and has_few_foreign and len(new) * 2 >= len(found):
                named.append(pattern)
                excluded += foreign
                for path in new:
                    del left[path]
        for path in paths:
            if path in left:
                best, covered = path, [path]
                for pattern in _patterns(path, folder, self._build) if path[0] == "/" else ():
                    found = self._listing.glob(pattern)
                    new = [each for each in found if each in left]
                    if len(new) > len(covered) and path in new and allowed.issuperset(found):
                        best, covered = pattern, new
                named.append(best)
                for each in covered:
                    del left[each]
        return named, list(dict.fromkeys(excluded))


def shared_pattern(paths: list[str], others: Collection[str]) -> str:
    """A pattern for the names of these files and of none of the others, from a word that they all have."""
    words = [re.findall(r"[A-Za-z0-9]+", os.path.splitext(os.path.basename(path))[0]) for path in paths]
    for word in (each for each in words[0] if len(paths) > 1 and all(each in found for found in words)):
        if not any(fnmatchcase(os.path.basename(path), f"*{word}*") for path in others):
            return f"*{word}*"
    return ""


def _patterns(path: str, folder: str, build: str) -> Iterator[str]:
    """The globs that match a path, from the narrowest folder to the widest."""
    start, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    if extension and not has_magic(path):
        yield f"{start}/*{extension}"
        if len(words := re.split(r"([_-])", stem)) > 1:
            yield f"{start}/*{''.join(words[-2:])}{extension}"
            yield from (f"{start}/{''.join(words[:end])}*{extension}" for end in range(2, len(words), 2))
        while is_inside(start, folder) and not is_inside(build, start):
            yield f"{start}/**/*{extension}"
            start = os.path.dirname(start)
