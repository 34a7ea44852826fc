"""Finds the variables, such as CMAKE_INSTALL_LIBDIR, that would move other files in buildpy than in CMake.

buildpy moves all of a folder and no macro. CMake moves whatever was spelled with the variable.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from buildpy.builddir import files
from buildpy.builddir.install import DATA_ROOT, VARIABLES, InstallFolders
from buildpy.builddir.settings import Settings
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft
from buildpy.cmake_import.untried import own_code

_USUAL = {name: "share" if usual == DATA_ROOT else usual for name, usual in VARIABLES.items()}
_ABOVE = {name: "DATAROOTDIR" for name, usual in _USUAL.items() if usual.startswith("share")}
_ABOVE["RUNSTATEDIR"] = "LOCALSTATEDIR"
_DESTINATION = re.compile(r"(?:\$\{CMAKE_INSTALL_(?:FULL_)?(\w+DIR)\}|(?=[^$/]))(.*)").fullmatch
_OF_THE_SYSTEM = ("SYSCONFDIR", "LOCALSTATEDIR", "RUNSTATEDIR")  # CMake puts these outside some prefixes


def refusals(model: Model, drafts: Sequence[Draft]) -> Iterator[Setting]:
    code, macros = list(own_code(model)), {word: draft for draft in drafts for word in _macros(draft)}
    filled = [name for event in model.trace.of("configure_file") if event.is_own for name in event.variables]
    text = " ".join(chain(filled, *(each.args for _, each in code)))
    rules = [(place, each.args) for place, each in code if each.name == "install"]
    used = set(re.findall(r"CMAKE_INSTALL_(?:FULL_)?(\w+DIR)", text))
    used.update(["BINDIR", "LIBDIR"] * any(args[0] == "TARGETS" and "DESTINATION" not in args for _, args in rules))
    places = [(place, to) for place, args in rules for key, to in pairwise(args) if key == "DESTINATION"]
    for name in (each for each in VARIABLES if each in used or each in map(_ABOVE.get, used)):
        variable, usual = f"CMAKE_INSTALL_{name}", _USUAL[name]
        was = model.cache.get(variable) or usual
        if not was.startswith("/") and InstallFolders({usual: usual})(was) != InstallFolders({usual: usual})(usual):
            cause = f"the recipes name {was}/ in place of {usual}/, as CMake's folder did. Leave out {variable}"
            yield Setting("refuse", (cause,), f"{json.dumps(name)} in install_folders")
            continue
        causes = [f"{place} installs into {to}" for place, to in places if _moves_otherwise(to, name)]
        in_macro = re.compile(rf"""=\W*(ORIGIN\W+)?(?<![\w=]/){usual}(/|\W*$)""").search
        causes += [f"{draft.name} has {usual}/ in a macro" for word, draft in macros.items() if in_macro(word)]
        if causes:
            when = f"install_folders.get({json.dumps(name)}, {json.dumps(usual)}) != {json.dumps(usual)}"
            yield Setting("refuse", (f"{causes[0]}, and the import tried no other {variable}",), when)
    for name in (each for each in _OF_THE_SYSTEM if f"CMAKE_INSTALL_FULL_{each}" in text):
        cause = f"with this prefix, CMake would put {_USUAL[name]}/ outside it. Say where, with -DCMAKE_INSTALL_{name}"
        is_special = 'install_folders.PREFIX == "/usr" or install_folders.PREFIX.startswith("/opt/")'
        yield Setting("refuse", (cause,), f"{json.dumps(name)} not in install_folders and ({is_special})")


def _moves_otherwise(destination: str, name: str) -> bool:
    """For a destination as it is written. One that starts with a variable of the project's own cannot be told."""
    if not (found := _DESTINATION(destination)) or (found[1] and found[1] not in _USUAL):
        return False
    start, path = found[1] or "", f"{_USUAL.get(found[1], '')}{'/project' * (found[1] == 'DOCDIR')}{found[2]}/file"
    is_moved = InstallFolders.of(Settings(install_folders={VARIABLES[name]: "moved"}))(path) != path
    return is_moved != (name in (start, _ABOVE.get(start)))


def _macros(draft: Draft) -> Iterator[str]:
    """But for the values of a package's files that an install brings up to date, as they start from a variable."""
    settings = chain(draft.settings, *(group.settings for group in draft.groups))
    words = [each.words[0] for each in settings if each.key.endswith("defines")]
    if not any(each.endswith((".pc", ".cmake")) for each in draft.values("outputs")):
        return iter(words)
    texts = (os.fsdecode(files.read(path)) for path in draft.values("render") if os.path.isfile(path))
    bare = set(re.findall(r"@(\w+)@", re.sub(r"(?m)^\s*#.*|\$\{\w+\}(/[\w.@+-]+)+", "", "\n".join(texts))))
    return (word for word in words if word.partition("=")[0] in bare and "=$" not in word)
