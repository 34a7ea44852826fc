"""Lists folders and expands globs for the planner. It records what it read, so that a later change is noticed."""

import errno
import os
from collections import deque
from functools import cached_property
from zlib import crc32

from msgspec import Struct

from buildpy.builddir.layout import STATE, is_inside
from buildpy.recipe import globs
from buildpy.staleness import tracked
from buildpy.staleness.quick import Stamp, stamp

# The stamps of the folders that a glob visited and of the links in them, and a checksum of what it found.
Search = tuple[dict[str, Stamp | None], int]


class _Folder(Struct, dict=True):
    stamps: dict[str, Stamp | None]  # of the folder and of its links, as a broken link may come to work
    files: dict[str, None]
    folders: dict[str, None]
    is_output: bool = False
    is_environment: bool = False

    @cached_property
    def file_names(self) -> globs.Names:
        return globs.Names(self.files)

    @cached_property
    def folder_names(self) -> globs.Names:
        return globs.Names(self.folders)


class _Walk(Struct):
    found: set[str]
    visited: dict[str, Stamp | None]
    entered: set[tuple[str, int]]  # the real folders that a ** has entered, each with the segments that were left
    links: deque[tuple[str, list[str]]]  # yet to be entered


class Listing:
    def __init__(self) -> None:
        self.watched: set[str] = set()
        self.searches: dict[str, Search] = {}
        self._folders: dict[str, _Folder] = {}
        self._results: dict[str, list[str]] = {}

    def watch(self, path: str) -> None:
        """Configure again when this file changes, appears or goes."""
        if path not in self.watched:
            self.watched.add(path)
            tracked.depend_on(path)

    def read(self, path: str, limit: int) -> bytes:
        """Read a file and record it.

        At most `limit` + 1 bytes are read, so that the caller can tell if it is too long.
        """
        self.watch(path)
        with open(path, "rb") as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size) + 1)

    def is_file(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._list(folder).files

    def names_beside(self, path: str) -> list[str]:
        return list(self._list(os.path.dirname(path)).files)

    def forget(self, folder: str) -> None:
        """Drop the cached listings below `folder`, where a generator has just written."""
        self._folders = {path: known for path, known in self._folders.items() if not path.startswith(folder)}
        self._results = {pattern: found for pattern, found in self._results.items() if not pattern.startswith(folder)}

    def split(self, pattern: str) -> tuple[str, list[str]]:
        """A pattern's fixed start and the rest. A name that exists as written, such as work[1], is fixed."""
        if not globs.has_magic(pattern):
            return pattern, []
        folder, _, last = pattern.rpartition("/")
        if not globs.has_magic(folder) and globs.has_magic(last):  # as most are
            listed = self._list(folder)
            return (pattern, []) if last in listed.files or last in listed.folders else (folder, [last])
        names = pattern.split("/")
        for index, name in enumerate(names):
            if globs.has_magic(name) and not os.path.lexists("/".join(names[: index + 1])):
                return "/".join(names[:index]), names[index:]
        return pattern, []

    def glob(self, pattern: str) -> list[str]:
        """The files that fit an absolute pattern, sorted. With a closing slash, the folders."""
        if pattern not in self._results:
            start, segments = self.split(pattern.removesuffix("/"))
            if segments[-1:] == ["**"]:
                segments.append("*")
            if pattern.endswith("/"):
                segments.append("")
            found: set[str] = set()
            visited: dict[str, Stamp | None] = {}
            # Links are followed last, so that a folder which is also reached without one is known by its own name.
            walk = _Walk(found, visited, set(), deque([(start, segments)]))
            while walk.links:
                path, left = walk.links.popleft()
                self._walk(path, os.path.realpath(path or "/") if "**" in left else path, left, walk)
            while not any(visited.values()):  # the start may be made later, in the nearest folder that exists
                start = os.path.dirname(start) or "/"
                visited = {start: stamp(start)}
            self._results[pattern] = sorted(found)
            checksum = crc32(os.fsencode("\0".join([*self._results[pattern], *sorted(visited)])))
            self.searches[str.__str__(pattern)] = {str.__str__(path): each for path, each in visited.items()}, checksum
        return self._results[pattern]

    def _walk(self, path: str, real: str, segments: list[str], walk: _Walk) -> None:
        if not segments:
            walk.found.update([path] if self.is_file(path) else [])
            return
        segment, *rest = segments
        if not segment and not rest:
            walk.found.update([path] if os.path.isdir(path) else [])
            return
        if segment == "**":
            if (real, len(rest)) in walk.entered:
                return
            walk.entered.add((real, len(rest)))
        folder = self._list(path)
        walk.visited.update(folder.stamps)
        if not rest:
            walk.found.update([f"{path}/{name}" for name in folder.file_names.fitting(segment)])
            return
        if segment == "**":
            self._walk(path, real, rest, walk)
        for name in folder.folder_names.fitting(segment):
            below, left = f"{path}/{name}", segments if segment == "**" else rest
            if self._list(below).is_output:
                continue
            if segment == "**" and self._list(below).is_environment:
                continue
            if not os.path.islink(below):
                self._walk(below, f"{real}/{name}", left, walk)
            elif segment != "**" or not is_inside(real, os.path.realpath(below)):  # else it leads back up
                walk.links.append((below, left))

    def _list(self, path: str) -> _Folder:
        folder = self._folders.get(path)
        if folder is None:
            folder = self._folders[path] = _Folder({path or "/": stamp(path or "/")}, {}, {})
            try:
                with os.scandir(path or "/") as entries:
                    for entry in entries:
                        if entry.is_symlink():
                            folder.stamps[entry.path] = stamp(entry.path)
                        try:
                            if entry.is_file():
                                folder.files[entry.name] = None
                            elif entry.is_dir():
                                folder.folders[entry.name] = None
                        except OSError as error:
                            if error.errno != errno.ELOOP:  # a link that leads to itself is no file
                                raise
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
            folder.is_output = STATE in folder.folders
            folder.is_environment = "conda-meta" in folder.folders or "pyvenv.cfg" in folder.files
        return folder
