"""Reads the files of install(EXPORT): what each installed target gives its users, in CMake's own words."""

import re
from collections import defaultdict
from typing import NamedTuple

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import genex, text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.installed import Installs, below_prefix

PREFIX = "/@prefix@"  # stands for the prefix, wherever the package comes to lie


class Export(NamedTuple):
    name: str  # as its users type it
    properties: dict[str, str]  # its links name the project's targets as the project does


def read(model: Model, installs: Installs) -> dict[str, Export]:
    """By the target's name in the project."""
    found: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for file in (each for each in installs.other_files if "/CMakeFiles/Export/" in each.source):
        for command in text.commands(file.source):
            args = [each.replace("${_IMPORT_PREFIX}", PREFIX) for each in command.args]
            if command.name == "add_library":
                found[args[0]].clear()
            elif command.name == "set_target_properties":
                found[args[0]].update(zip(args[2::2], args[3::2], strict=False))
            elif command.name == "set_property" and args[2:4] == ["APPEND", "PROPERTY"]:  # such as a file set's folder
                found[args[1]][args[4]] += "".join(f";{each}" for each in args[5:])

    def anchored(folder: str) -> str:
        """An absolute folder counts as the package's if the project installs into it. /usr/local holds others too."""
        below = below_prefix(model, folder)
        is_own = below != folder and any(is_inside(each.destination, below) for each in installs.other_files)
        return f"{PREFIX}/{below}" if is_own else folder

    names, key = _targets(model), "INTERFACE_LINK_LIBRARIES"
    for each in found.values():
        folders = each["INTERFACE_INCLUDE_DIRECTORIES"].split(";")
        each["INTERFACE_INCLUDE_DIRECTORIES"] = ";".join(anchored(it) if it[:1] == "/" else it for it in folders)
        each[key] = re.sub(r"[\w./+-]+(::[\w.+-]+)*", lambda word: names.get(word[0], word[0]), each[key])
    libraries = (
        name for name in found if name in names and model.trace.properties[names[name]]["TYPE"] != "EXECUTABLE"
    )
    return {names[name]: Export(name, found[name]) for name in libraries}


def _targets(model: Model) -> dict[str, str]:
    """The project's name for each exported one."""
    rules, known = model.trace.of("install"), model.trace.properties
    members = defaultdict[str, list[str]](list)
    for rule in (each for each in rules if each.words[0] == "TARGETS"):
        members[rule.after("EXPORT")] += filter(known.__contains__, rule.words)
    return {
        rule.after("NAMESPACE") + (known[name]["EXPORT_NAME"] or name): name
        for rule in rules
        if rule.words[0] == "EXPORT"
        for name in members[rule.words[1]]
    }


def reached(model: Model, exports: dict[str, Export], name: str) -> dict[str, bool]:
    """A target and all that its users link, each with whether they compile with it too."""
    found, todo = dict[str, bool](), [(name, True)]
    for each, compiles in todo:  # the loop appends to this list
        if each not in found or compiles > found[each]:
            found[each] = compiles
            links = genex.items(model, exports[each].properties["INTERFACE_LINK_LIBRARIES"]) if each in exports else []
            todo += ((it.lstrip(genex.LINK_ONLY), compiles and it[0] != genex.LINK_ONLY) for it in links)
    return found
