"""Finds short globs that stand for a list of files."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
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
        self._results: dict[str, dict[str, None]] = {}
        self._written: dict[str, None] = {}  # the project's own globs
        for event in model.trace.of("file"):
            if event.is_own and event.args[0] in ("GLOB", "GLOB_RECURSE"):
                for word in filter(has_magic, event.words[2:]):
                    folder, name = os.path.split(os.path.normpath(os.path.join(event.folder, word)))
                    self._written[f"{folder}/{'**/' * (event.args[0] != 'GLOB')}{name}"] = None

    def in_order(self, paths: list[str], folder: str, every: Sequence[str] | None) -> tuple[list[str], list[str]]:
        """Globs and files that give `paths` in this order, and the files to exclude.

        `every` has all the target's sources. With it, a glob may find earlier ones again, and a few that are excluded.
        """
        allowed, named, excluded = set(every or paths), list[str](), list[str]()
        done, at = set(every[: every.index(paths[0])] if every and paths else ()), 0
        while at < len(paths):
            path = paths[at]
            best, covered, extra = path, 1, list[str]()
            own = [each for each in self._written if path in self._found(each)]
            for pattern in (*own, *_patterns(path, folder, self._build)) if path[0] == "/" else ():
                found = [
                    each
                    for each in self._found(pattern)
                    if each not in done and (each in allowed or not is_header(each))
                ]
                new, foreign = (
                    [each for each in found if each in allowed],
                    [each for each in found if each not in allowed],
                )
                may_exclude = len(new) // _FILES_FOR_AN_EXCLUSION if every and pattern in own else 0
                is_better = len(new) > covered or (pattern in own and best == path)
                if is_better and len(foreign) <= may_exclude and new == paths[at : at + len(new)]:
                    best, covered, extra = pattern, len(new), foreign
            named.append(best)
            excluded += extra
            done.update(paths[at : at + covered], extra)
            at += covered
        return named, excluded

    def _found(self, pattern: str) -> dict[str, None]:
        if pattern not in self._results:
            self._results[pattern] = dict.fromkeys(self._listing.glob(pattern))
        return self._results[pattern]

    def unordered(
        self, paths: list[str], folder: str, excluded: list[str] | None = None, every: Collection[str] = ()
    ) -> tuple[list[str], list[str]]:
        """Globs and files that find `paths`, and else only some of `every`.

        With `excluded`, a glob may find a few more, which are added to it.
        """
        left, named, allowed = dict.fromkeys(paths), list[str](), {*paths, *every}
        for path in paths:
            if path in left:
                best, gain, extra = path, 0, list[str]()
                own = [each for each in self._written if path in self._found(each)]
                for pattern in (*own, *_patterns(path, folder, self._build)) if path[0] == "/" else ():
                    found = self._found(pattern)
                    foreign = [
                        each for each in found.keys() - allowed - set(excluded or ()) if not (every and is_header(each))
                    ]
                    saved = len(found.keys() & left) - 1 - 2 * len(foreign) + (pattern in own)
                    if saved > gain and path in found and (excluded is not None or not foreign):
                        best, gain, extra = pattern, saved, sorted(foreign)
                named.append(best)
                if excluded is not None:
                    excluded += extra
                for each in (path, *(self._found(best) if gain else ())):
                    left.pop(each, None)
        return named, excluded or []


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
