"""Brings a project's own .pc and .cmake files up to date after the user has moved some of the install's folders.

They name the usual folders, by paths that start from a variable. Each variable that holds a place in the prefix is
followed, and keeps holding that place, wherever it has moved.
"""

import os
import re
from collections.abc import Mapping

from buildpy.builddir.install import File, InstallFolders
from buildpy.install.packages import CONFIG_FILE

_IN_PREFIX = dict.fromkeys(("prefix", "exec_prefix", "PACKAGE_PREFIX_DIR"), ".")
_OWN_FOLDER, _OWN_FILE = ("pcfiledir", "CMAKE_CURRENT_LIST_DIR"), "CMAKE_CURRENT_LIST_FILE"
_PATH = re.compile(r"\$\{(?P<start>\w+)\}(?P<rest>(?:/+[\w.+-]+)*)")
_STEP = re.compile(
    r'(?i:get_filename_component)\s*\(\s*(?P<above>\w+)\s+(?P<below>"[^"]*"|\S+)\s+(?:PATH|DIRECTORY)\b'
    r"|(?i:cmake_path)\s*\(\s*GET\s+(?P<child>\w+)\s+PARENT_PATH\s+(?P<parent>\w+)"
    r'|(?:(?i:set|set_and_check)\s*\(\s*(?P<set>\w+)\s+|^(?P<key>\w+)[ \t]*=[ \t]*)(?P<value>"[^"]*"|[^\s)]*)'
    r'|(?i:get_filename_component)\s*\(\s*(?P<whole>\w+)\s+(?P<path>"[^"]*"|\S+)(?=\s+(?:ABSOLUTE|REALPATH)\b)'
    rf"|{_PATH.pattern}",
    re.M,
)


def with_moved_folders(texts: Mapping[File, str], folders: InstallFolders) -> dict[str, str]:
    """The new text of each file, by its destination. A file may use the variables of one that includes it."""
    shared: dict[str, str] = {}
    for file, text in texts.items():
        (reader := _Reader(file, folders, {})).rewrite(text)
        shared |= reader.places if file.destination.endswith(".cmake") else {}
    return {file.destination: _Reader(file, folders, shared).rewrite(text) for file, text in texts.items()}


class _Reader:
    def __init__(self, file: File, folders: InstallFolders, given: Mapping[str, str]) -> None:
        self._folders, usual = folders, file.usual or file.destination
        here = [*_OWN_FOLDER, *(f"{found[1]}_DIR" for found in CONFIG_FILE.finditer(usual))]
        self._fixed = _IN_PREFIX | dict.fromkeys(here, os.path.dirname(usual) or ".") | {_OWN_FILE: usual}
        self.places = {**given, **self._fixed}  # the usual path of each variable, from the prefix

    def rewrite(self, text: str) -> str:
        return _STEP.sub(self._step, text)

    def _step(self, found: re.Match[str]) -> str:
        text = _PATH.sub(self._moved, found[0])
        if name := found["above"] or found["parent"]:
            below = found["below"] or f"${{{found['child']}}}"
            inner, moved = self._place(below), _PATH.sub(self._moved, below).strip('"')
            self._note(name, place := None if inner in (None, ".") else os.path.dirname(str(inner)) or ".")
            if inner and place and (way := self._way(inner, place)) != "..":
                return f'get_filename_component({name} "{moved}/{way}" ABSOLUTE'
        elif name := found["set"] or found["key"] or found["whole"]:
            value = found["value"] or found["path"] or ""
            if value.strip('"/'):  # CMake's own files give an empty one for the prefix /
                self._note(name, self._place(value))
        return text

    def _note(self, name: str, place: str | None) -> None:
        if name not in self._fixed:
            self.places.pop(name, None) if place is None else self.places.update({name: place})

    def _place(self, value: str) -> str | None:
        found = _PATH.fullmatch(value.strip('"').rstrip("/"))
        if not found or found["start"] not in self.places:
            return None
        place = os.path.normpath(self.places[found["start"]] + found["rest"])
        return None if place.startswith("..") else place

    def _way(self, start: str, end: str) -> str:
        return os.path.relpath(self._folders(end), self._folders(start))

    def _moved(self, found: re.Match[str]) -> str:
        place = self._place(found[0])
        if place is None:
            return found[0]
        start = self.places[found["start"]]
        if os.path.normpath(self._folders(start) + found["rest"]) == self._folders(place):
            return found[0]
        return f"${{{found['start']}}}/{self._way(start, place)}"
