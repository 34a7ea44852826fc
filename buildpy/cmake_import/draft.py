"""`Draft`: a target on its way from CMake to a recipe. Paths are absolute until they are written."""

import os
import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from buildpy.cmake_import.arguments import Setting, applies_to
from buildpy.errors import some
from buildpy.gpu.arch import Arch

UNCOMPILED = ("header_library", "command", "files", "external")


def expression(text: str) -> str:
    """Marks an expression within a setting's word. No text of the user's can hold this mark."""
    return f"\0{text}\0"


def safe_name(text: str) -> str:
    return re.sub(r"^\W|[^\w.+@-]", "_", text)


def common_start(texts: Iterable[str]) -> str:
    return os.path.commonprefix(list(texts))  # noqa: RUF071 (by characters, as is meant)


def claim(name: str, taken: set[str], ending: str) -> str:
    """Reserve a name, adding `ending` until it is free."""
    while name in taken:
        name += ending
    taken.add(name)
    return name


class Group(Struct):
    """Sources that are compiled alike."""

    language: str
    files: list[str]
    settings: list[Setting]  # the group's own settings, after the shared ones have moved to the target
    archs: tuple[Arch, ...] = ()
    when: str = ""


class Draft(Struct, eq=False):
    name: str
    kind: str
    folder: str
    groups: list[Group] = []
    settings: list[Setting] = []  # a key of a nested map has slashes, as in public/defines
    inherited: set[Setting] = set()  # what CMake says came from a library that it links
    toolkits: set[str] = set()  # the GPU toolkits whose headers its host sources search
    order: list[str] = []  # its sources as CMake links them
    title: str = ""  # if it makes several targets: their name, with an expression. `name` is then their group.

    def add(self, key: str, *words: str) -> None:
        if words and Setting(key, words) not in self.settings:
            self.settings.append(Setting(key, words))

    def values(self, *keys: str) -> list[str]:
        return [word for setting in self.settings if setting.key in keys for word in setting.words]

    def is_affected_by(self, setting: Setting) -> bool:
        return any(applies_to(setting, group.language) for group in self.groups)

    def change(self, changed: Callable[[Setting], Setting | None]) -> None:
        """Replaces each setting, also those of its groups, or drops it."""
        holders: list[Draft | Group] = [self, *self.groups]
        for holder in holders:
            holder.settings = list(dict.fromkeys(filter(None, map(changed, holder.settings))))


class Notes:
    """What was not carried over. Notes that differ only in their subjects become one."""

    def __init__(self) -> None:
        self._found: dict[str, dict[str, str]] = {}
        self._unseen: dict[str, bool] = {}  # whether a build of both sides shows each

    def add(self, place: str, text: str, subject: str = "") -> None:
        """Note what changes no product here, or what the comparison would show if it did."""
        self._found.setdefault(text, {}).setdefault(subject or place, place)

    def lose(self, place: str, text: str, subject: str = "", *, shows: bool = True) -> None:
        """Note what may change a product in a way that only a build can show, or not even that."""
        self.add(place, text, subject)
        self._unseen[text] = shows

    def take(self, other: "Notes") -> None:
        self._unseen |= other._unseen
        for text, subjects in other._found.items():
            self._found[text] = subjects | self._found.get(text, {})

    def lines(self) -> list[str]:
        return [f"{', '.join(self._named(text))}: {text}" for text in self._found]

    def unseen(self, *, is_built: bool) -> dict[str, list[str]]:
        return {text: self._named(text) for text, shows in self._unseen.items() if not (shows and is_built)}

    def _named(self, text: str) -> list[str]:
        by_place: dict[str, list[str]] = {}
        for name, place in self._found[text].items():
            by_place.setdefault(place, []).append(name)
        return [place if names == [place] else f"{some(names, 3)} ({place})" for place, names in by_place.items()]


class Recipe(Struct):
    folder: str
    path: str
    targets: list[Draft] = []
    children: list["Recipe"] = []
    defaults: list[Setting] = []
    templates: dict[str, list[Setting]] = {}
    project: list[Setting] = []  # the keys under `project`; a recipe that has them inherits nothing

    def inheriting_children(self) -> list["Recipe"]:
        return [child for child in self.children if not child.project]

    def below(self) -> list[Draft]:
        return [*self.targets, *(target for child in self.inheriting_children() for target in child.below())]
