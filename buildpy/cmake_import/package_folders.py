"""Makes the installed package name the include folders that CMake's export names.

A package gives include/ for a target's public folders, or the `to` of a header library. So a target whose users get
another folder, or several, gets a header library for each.
"""

import os
from collections.abc import Iterable

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import exports, genex
from buildpy.cmake_import.cmake.exports import PREFIX, Export
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, claim, safe_name

_KEYS = [f"{who}/{key}" for who in ("public", "interface") for key in ("include_dirs", "system_include_dirs")]


def from_prefix(path: str) -> str:
    """Relative, if it lies in the prefix."""
    return os.path.normpath(path.replace(PREFIX, "."))


def _wanted(model: Model, exported: dict[str, Export], name: str) -> list[str]:
    """The folders of the prefix that a target's users search, its own first."""
    reached = (each for each, compiles in exports.reached(model, exported, name).items() if compiles)
    lists = (exported[each].properties["INTERFACE_INCLUDE_DIRECTORIES"] for each in reached if each in exported)
    paths = (from_prefix(path) for each in lists for path in genex.items(model, each))
    return [path for path in dict.fromkeys(paths) if not path.startswith(("/", ".."))]


def places(model: Model, exported: dict[str, Export], name: str, folders: Iterable[str]) -> dict[str, str]:
    """Those of a target's folders that can be public, each with the wanted folder that the package gives for it."""
    wanted, own = _wanted(model, exported, name), list(filter(model.is_own, folders))
    start, found = "include" if "include" in wanted else min(wanted, key=len, default=""), {}
    for folder in own:  # as in an install, one that lies in another keeps its path below that
        top = min((it for it in own if is_inside(folder, it)), key=lambda it: (not it.endswith("/include"), len(it)))
        found[folder] = os.path.normpath(start + folder[len(top) :])
    return {folder: place for folder, place in found.items() if start and place in wanted}


def add(model: Model, exported: dict[str, Export], drafts: dict[str, Draft], taken: set[str]) -> list[Draft]:
    """Returns the header libraries that it has added."""
    added = []
    for name, export in exported.items():
        draft = drafts[name]
        given = places(model, exported, name, draft.values(*_KEYS))
        if not (given and draft.values("install")):
            continue
        settings = [each for each in draft.settings if each.key in _KEYS and each.words[0] in given]
        start = min(given.values(), key=len)
        named = (from_prefix(it) for it in genex.items(model, export.properties["INTERFACE_INCLUDE_DIRECTORIES"]))
        # The first folder again changes nothing in the build.
        holders = {it: settings[:1] for it in named if it not in given.values() and not it.startswith(("/", ".."))}
        if start != "include":
            draft.settings = [each for each in draft.settings if each not in settings]
            if draft.kind == "header_library" and not holders:
                draft.change(lambda each: None if each.key == "install" else each)
                draft.settings += settings
                draft.add("install", "to", start)
            else:
                holders = {start: settings} | holders
        keys = draft.values("install")
        component = dict(zip(keys[::2], keys[1::2], strict=False)).get("component")
        for to, held in holders.items():
            title = claim(safe_name(f"{draft.name}-{to}".replace("/", "-").replace(".", "_")), taken, "_headers")
            added.append(holder := Draft(title, "header_library", draft.folder))
            holder.settings += (each._replace(key=each.key.replace("interface", "public")) for each in held)
            holder.add("install", "to", to, *(("component", component) if component else ()))
            draft.add(f"{held[0].key.partition('/')[0]}/deps", title)
    return added
