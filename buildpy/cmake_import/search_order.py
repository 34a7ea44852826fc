"""Finds the include folders whose order matters, as they hold headers of one name, and keeps them in that order."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft
from buildpy.toolchains.file_kinds import is_header

_KEYS = ("include_dirs", "system_include_dirs")


def searched(settings: Sequence[Setting]) -> tuple[str, ...]:
    return tuple(path for key in _KEYS for each in settings if each.key == key for path in each.words)


@cache
def contested(folders: tuple[str, ...]) -> list[tuple[str, str]]:
    """The pairs of folders in which the first hides a header of the second."""
    return [pair for pair in combinations(folders, 2) if _share_a_header(*map(os.path.realpath, pair))]


@cache
def _share_a_header(first: str, second: str) -> bool:
    for name in _names(first) & _names(second) if first != second else ():
        a, b = os.path.realpath(f"{first}/{name}"), os.path.realpath(f"{second}/{name}")
        if a != b and (is_header(name) or (is_inside(a, first) and name != "CMakeFiles" and _share_a_header(a, b))):
            return True
    return False


@cache
def _names(folder: str) -> frozenset[str]:
    return frozenset(os.listdir(folder) if os.path.isdir(folder) else ())


def to_keep(model: Model, draft: Draft) -> list[Setting]:
    """Settings that name a draft's contested folders in their order. Call it while its groups have all theirs."""
    pairs: Iterable[tuple[str, str]] = (pair for group in draft.groups for pair in contested(searched(group.settings)))
    own = {path for pair in pairs if all(map(model.is_own, pair)) for path in pair}
    shared = [each for each in draft.groups[0].settings if all(each in g.settings for g in draft.groups)] if own else []
    found = [Setting(key, tuple(s.words[0] for s in shared if s.key == key and s.words[0] in own)) for key in _KEYS]
    return [each for each in found if each.words]


def keep(draft: Draft, kept: list[Setting]) -> None:
    """Make each of `kept` one setting of the draft's own, which no template or default then takes apart."""
    singles = {Setting(each.key, (path,)) for each in kept for path in each.words}
    draft.settings = [*kept, *(each for each in draft.settings if each not in singles)]
    order = searched(kept)
    public = [
        s for s in draft.settings if s.key.removeprefix("public/") in _KEYS and s not in kept and s.words[0] in order
    ]
    if tuple(each.words[0] for each in public) != order[: len(public)]:  # its own public folders would come first
        draft.settings = [
            s._replace(key=s.key.replace("public", "interface")) if s in public else s for s in draft.settings
        ]
