"""A target on its way from CMake to a recipe. Paths are absolute until they are written."""

from typing import Any

from msgspec import Struct

from buildpy.gpu.arch import Arch
from buildpy.migrate.arguments import Setting


class Group(Struct):
    """Sources that are compiled alike."""

    language: str
    files: list[str]
    settings: list[Setting]  # what is left for the group alone, once the rest is lifted
    archs: tuple[Arch, ...] = ()


class Draft(Struct, eq=False):
    name: str
    cmake_name: str
    kind: str
    folder: str
    artifacts: list[str]
    groups: list[Group] = []
    settings: list[Setting] = []
    public: list[Setting] = []
    links: list["Draft"] = []  # the project's libraries that it uses, directly or not
    inherited: set[Setting] = set()  # what CMake says came from a library that it links
    interface: set[Setting] = set()  # what CMake says it hands on; old versions do not say
    runs: dict[str, dict[str, Any]] = {}

    def add(self, key: str, *words: str) -> None:
        if words and Setting(key, words) not in self.settings:
            self.settings.append(Setting(key, words))


class Recipe(Struct):
    folder: str
    targets: list[Draft] = []
    children: list["Recipe"] = []
    defaults: list[Setting] = []
    templates: dict[str, list[Setting]] = {}

    def below(self) -> list[Draft]:
        return [*self.targets, *(target for child in self.children for target in child.below())]
