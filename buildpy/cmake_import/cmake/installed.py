"""Lists the files that CMake installs."""

import os
import re
from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model

_PREFIX, _SCRIPT = "${CMAKE_INSTALL_PREFIX}", "cmake_install.cmake"
_KEYWORDS = {
    *("DESTINATION", "TYPE", "FILES", "RENAME", "FILES_MATCHING", "REGEX", "EXCLUDE", "OPTIONAL", "PERMISSIONS"),
    *("DIR_PERMISSIONS", "USE_SOURCE_PERMISSIONS", "MESSAGE_NEVER", "MESSAGE_LAZY", "MESSAGE_ALWAYS"),
}
_LINKS = re.compile(r"create_symlink|-[fn]*s[fn]*").fullmatch  # the word before what a link holds, and its path
PERMISSIONS = [f"{who}_{what}" for who in ("WORLD", "GROUP", "OWNER") for what in ("EXECUTE", "WRITE", "READ")]


class Installed(NamedTuple):
    source: str
    destination: str  # from the prefix, if it lies there
    component: str  # empty for the default one
    folder: str  # the source folder whose rule it is
    top: str = ""  # the folder that is installed as a whole
    mode: int | None = None  # if it is not the one that buildpy gives by itself
    link: str = ""  # what it holds, if it is a symbolic link
    is_written_anew: bool = False  # an export or a version file, for which buildpy writes its own

    @property
    def serves_ctest(self) -> bool:
        return os.path.basename(self.destination).startswith("CTestTestfile.")


def below_prefix(model: Model, destination: str) -> str:
    prefix = model.cache.get("CMAKE_INSTALL_PREFIX", "")
    return os.path.normpath(re.sub(rf"^({re.escape(_PREFIX)}|{re.escape(prefix)})(/+|$)", "./", destination))


class Installs(NamedTuple):
    folders: Collection[str]  # the source folders that have a part in the install
    of_targets: list[tuple[str, Installed]]  # with the name of each one's target
    other_files: list[Installed]
    split: dict[str, Installed]  # the targets and files that are in several components

    @property
    def copied(self) -> list[Installed]:
        """Those of the other files that the recipes install too."""
        return [each for each in self.other_files if not (each.is_written_anew or each.serves_ctest)]


def read(model: Model) -> Installs:
    scripts = _scripts(model)
    owners = _of_targets(model)
    copied = list(_copied(model, scripts, owners))
    of_targets = {file.destination: (owners[file.source], file) for file in copied if file.source in owners}
    others = {file.destination: file for file in copied if file.destination not in of_targets}
    first, split = dict[str, Installed](), {}
    for file in (each for each in copied if not each.is_written_anew):
        if first.setdefault(subject := owners.get(file.source, file.destination), file).component != file.component:
            split[subject] = file
    return Installs(scripts.keys(), list(of_targets.values()), list(others.values()), split)


def _scripts(model: Model) -> dict[str, str]:
    """The install script of each source folder that has a part in the install. EXCLUDE_FROM_ALL leaves one out."""
    scripts, folders = [f"{model.build}/{_SCRIPT}"], {build: source for source, build in model.folders.items()}
    for script in filter(os.path.isfile, scripts):  # the loop appends to this list
        scripts += [
            each.args[0] for each in text.commands(script) if each.name == "include" and _SCRIPT in each.args[0]
        ]
    found = {folders.get(os.path.dirname(script), ""): script for script in filter(os.path.isfile, scripts)}
    return {folder: script for folder, script in found.items() if folder and not model.download_of(folder)}


def _of_targets(model: Model) -> dict[str, str]:
    """The target of each installed program and library, and of their links."""
    names = {target["id"]: name for name, target in model.targets.items() if "nameOnDisk" in target}
    rules = (each for each in model.installers if each["type"] == "target" and each["targetId"] in names)
    return {model.in_build(path): names[each["targetId"]] for each in rules for path in each["paths"]} | model.by_file


def made_link(model: Model, command: text.Command) -> tuple[str, str] | None:
    """The path from the prefix of a link that a command of an install script makes, and what the link holds."""
    args = command.args
    if command.name == "file" and args[0] == "CREATE_LINK" and "SYMBOLIC" in args:
        held, path = args[1:3]
    elif command.name == "execute_process" and (at := next((n for n, w in enumerate(args) if _LINKS(w)), 0)):
        held, path = [*args[at + 1 :], "", ""][:2]
        folder = args[args.index("WORKING_DIRECTORY") + 1] if "WORKING_DIRECTORY" in args else ""
        path = os.path.join(folder, path) if path[:1] not in "$/" else path
    else:
        return None
    given = path.removeprefix("$ENV{DESTDIR}")
    path = below_prefix(model, given)
    is_plain = path != os.path.normpath(given) and "$" not in held + path and not held.startswith("/")
    return (path, held) if is_plain else None


def _copied(model: Model, scripts: dict[str, str], built: Container[str]) -> Iterator[Installed]:
    """The files that install rules copy, from the install scripts, as the File API lacks a folder's patterns."""
    exports = any(each["type"] == "export" for each in model.installers)  # else buildpy may write no package
    versions = model.trace.of("write_basic_package_version_file") if exports else []
    anew = {os.path.normpath(os.path.join(model.build_of(event), event.words[0])) for event in versions}
    for folder, script in scripts.items():
        component = ""
        for command in _for_this_build_type(model, script):
            args = command.args
            if command.name == "if" and "CMAKE_INSTALL_COMPONENT" in "".join(args[:1]) and len(args) > 2:
                component = re.sub(r"^x(.*)x$", r"\1", args[2]) if args[0][0] == "x" else args[2]
                component = component.removeprefix("Unspecified")
            elif link := made_link(model, command):
                yield Installed("", link[0], component, folder, link=link[1])
            elif command.name == "file" and args[:2] == ["INSTALL", "DESTINATION"]:
                sections = text.sections(args, _KEYWORDS)
                for source, name, top, mode in _files(sections):
                    if "OPTIONAL" in args and not (source in built or os.path.lexists(source)):
                        continue
                    destination = os.path.normpath(os.path.join(below_prefix(model, args[2]), name))
                    is_built = source in built
                    held = os.readlink(source) if os.path.islink(source) and not is_built else ""
                    usual = 0o755 if is_built or _runs(source) else 0o644
                    is_anew = source in anew or "/CMakeFiles/Export/" in source
                    own = None if mode == usual or held or (is_built and "PERMISSIONS" not in args) else mode
                    yield Installed(source, destination, component, folder, top, own, held, is_anew)


def _for_this_build_type(model: Model, script: str) -> Iterator[text.Command]:
    are_taken: list[bool] = []  # for each open if()
    for command in text.commands(script):
        if command.name in ("elseif", "endif"):
            are_taken.pop()
        if command.name in ("if", "elseif"):
            asks = command.args[1:2] == ["MATCHES"] and "CMAKE_INSTALL_CONFIG_NAME" in command.args[0]
            are_taken.append(not asks or bool(re.search(command.args[2], model.build_type)))
        if all(are_taken):
            yield command


def _runs(path: str) -> bool:
    return os.path.isfile(path) and bool(os.stat(path).st_mode & 0o100)


def _files(sections: list[tuple[str, list[str]]]) -> Iterator[tuple[str, str, str, int]]:
    """Each file's path, its name below the destination, the folder that it comes with, and its mode."""
    first_rule = next((at for at, (key, _) in enumerate(sections) if key == "REGEX"), len(sections))
    given, rules = dict(sections[:first_rule]), list[_Rule]()
    for key, words in sections[first_rule:]:
        if key == "REGEX":
            rules.append(_Rule(words[0]))
        elif key in ("EXCLUDE", "PERMISSIONS"):
            rules[-1] = (
                rules[-1]._replace(excludes=True) if key == "EXCLUDE" else rules[-1]._replace(mode=mode_of_words(words))
            )
    kind, keys = given["TYPE"][0], {key for key, _ in sections}
    usual = 0o755 if kind in ("PROGRAM", "EXECUTABLE") else 0o644

    def mode_of(path: str) -> int:
        if "PERMISSIONS" in given:
            return mode_of_words(given["PERMISSIONS"])
        return os.stat(path).st_mode & 0o777 if "USE_SOURCE_PERMISSIONS" in keys and os.path.exists(path) else usual

    for path in filter(None, given.get("FILES", ())):
        top = os.path.normpath(path)
        if kind != "DIRECTORY":
            yield top, given.get("RENAME", [os.path.basename(path)])[0], "", mode_of(top)
        for folder, below, names in os.walk(top) if kind == "DIRECTORY" else ():
            names += [name for name in below if os.path.islink(f"{folder}/{name}")]
            below[:] = sorted(n for n in below if not any(each.excludes for each in _fitting(f"{folder}/{n}", rules)))
            for file in (f"{folder}/{name}" for name in sorted(names)):
                fitting = _fitting(file, rules)
                if not any(each.excludes for each in fitting) and (fitting or "FILES_MATCHING" not in keys):
                    mode = next((each.mode for each in fitting if each.mode), mode_of(file))
                    yield file, os.path.relpath(file, os.path.dirname(path)), top, mode


class _Rule(NamedTuple):
    pattern: str
    excludes: bool = False
    mode: int = 0


def mode_of_words(permissions: list[str]) -> int:
    return sum(1 << bit for bit, name in enumerate(PERMISSIONS) if name in permissions)


def _fitting(path: str, rules: list[_Rule]) -> list[_Rule]:
    return [rule for rule in rules if re.search(rule.pattern, path)]
