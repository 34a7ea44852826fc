"""Lists the files that CMake installs."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model

_PREFIX, _SCRIPT = "${CMAKE_INSTALL_PREFIX}", "cmake_install.cmake"
_AFTER_FILES = ("FILES_MATCHING", "REGEX", "USE_SOURCE_PERMISSIONS")


class Installed(NamedTuple):
    source: str
    destination: str  # from the prefix, if it lies there
    component: str  # empty for the default one
    folder: str  # the source folder whose rule it is
    top: str = ""  # the folder that is installed as a whole
    is_made: bool = False

    @property
    def is_of_package(self) -> bool:
        """Whether it is a package file that buildpy writes by itself. Other .cmake files are installed as they are."""
        is_config = re.search(r"(Config|-config)(Version|-version)?\.cmake$", self.destination)
        return bool(is_config) or (self.is_made and self.destination.endswith((".cmake", ".pc")))


def below_prefix(model: Model, destination: str) -> str:
    prefix = model.cache.get("CMAKE_INSTALL_PREFIX", "")
    return os.path.normpath(re.sub(rf"^({re.escape(_PREFIX)}|{re.escape(prefix)})(/+|$)", "./", destination))


class Installs(NamedTuple):
    folders: Collection[str]  # the source folders that have a part in the install
    of_targets: list[tuple[str, Installed]]  # with the name of each one's target
    other_files: list[Installed]


def read(model: Model) -> Installs:
    scripts = _scripts(model)
    copied = list(_copied(model, scripts))
    built = [(model.by_file[file.source], file) for file in copied if file.source in model.by_file]
    others = [file for file in copied if file.source not in model.by_file]
    return Installs(scripts.keys(), [*_of_targets(model, scripts), *built], others)


def _scripts(model: Model) -> dict[str, str]:
    """The install script of each source folder that has a part in the install. EXCLUDE_FROM_ALL leaves one out."""
    scripts, folders = [f"{model.build}/{_SCRIPT}"], {build: source for source, build in model.folders.items()}
    for script in filter(os.path.isfile, scripts):  # the loop appends to this list
        scripts += [
            each.args[0] for each in text.commands(script) if each.name == "include" and _SCRIPT in each.args[0]
        ]
    found = {folders.get(os.path.dirname(script), ""): script for script in filter(os.path.isfile, scripts)}
    return {folder: script for folder, script in found.items() if folder and not model.download_of(folder)}


def _of_targets(model: Model, folders: Collection[str]) -> Iterator[tuple[str, Installed]]:
    names = {target["id"]: name for name, target in model.targets.items()}
    for each in model.installers:
        name, folder = names.get(each.get("targetId"), ""), model.in_source(each["folder"])
        if each["type"] == "target" and folder in folders and "nameOnDisk" in model.targets[name]:
            for path in each["paths"]:
                destination = os.path.join(below_prefix(model, each["destination"]), os.path.basename(path))
                component = each["component"].removeprefix("Unspecified")
                yield name, Installed(model.in_build(path), os.path.normpath(destination), component, folder)


def _copied(model: Model, scripts: dict[str, str]) -> Iterator[Installed]:
    """The files that install rules copy, from the install scripts, as the File API lacks a folder's patterns."""
    for folder, script in scripts.items():
        component = ""
        for command, args, _ in text.commands(script):
            if command == "if" and "CMAKE_INSTALL_COMPONENT" in "".join(args[:1]) and len(args) > 2:
                component = re.sub(r"^x(.*)x$", r"\1", args[2]) if args[0][0] == "x" else args[2]
            elif command == "file" and args[:2] == ["INSTALL", "DESTINATION"]:
                for source, name, top in _files(args):
                    destination = os.path.normpath(os.path.join(below_prefix(model, args[2]), name))
                    yield Installed(
                        source,
                        destination,
                        component.removeprefix("Unspecified"),
                        folder,
                        top,
                        model.is_generated(source),
                    )


def _files(args: list[str]) -> Iterator[tuple[str, str, str]]:
    if args[4] not in ("FILE", "PROGRAM", "DIRECTORY") or "FILES" not in args:
        return
    rest = args[args.index("FILES") + 1 :]
    paths = rest[: next((index for index, word in enumerate(rest) if word in _AFTER_FILES), None)]
    rules = [(rest[at + 1], rest[at + 2 : at + 3] == ["EXCLUDE"]) for at, word in enumerate(rest) if word == "REGEX"]
    for path in filter(None, paths):
        top = os.path.normpath(path)
        if args[4] != "DIRECTORY":
            yield top, args[args.index("RENAME") + 1] if "RENAME" in args else os.path.basename(path), ""
        for folder, below, names in os.walk(top) if args[4] == "DIRECTORY" else ():
            below[:] = sorted(name for name in below if True not in _verdicts(f"{folder}/{name}", rules))
            for file in (f"{folder}/{name}" for name in sorted(names)):
                verdicts = _verdicts(file, rules)
                if True not in verdicts and (verdicts or "FILES_MATCHING" not in rest):
                    yield file, os.path.relpath(file, os.path.dirname(path)), top


def _verdicts(path: str, rules: list[tuple[str, bool]]) -> list[bool]:
    """For each rule that matches a path, whether it excludes it."""
    return [excludes for pattern, excludes in rules if re.search(pattern, path)]
