"""Lists folders and expands globs for the planner. It records what it read, so that a later change is noticed."""

import errno
import os
from collections import defaultdict, deque
from zlib import crc32

from msgspec import Struct

from buildpy.builddir.layout import STATE, is_inside
from buildpy.recipe import globs
from buildpy.staleness import tracked
from buildpy.staleness.quick import Stamp, stamp

Stamps = dict[str, Stamp | None]  # of folders, and of the links in them, as a broken link may come to work
# The folders that a glob visited, in groups that other globs share; and a checksum of what it found.
Search = tuple[list[Stamps], int]


class _Folder(Struct):
    stamps: Stamps
    files: dict[str, None]
    folders: dict[str, None]
    is_output: bool = False
    is_environment: bool = False
    broken: tuple[str, ...] = ()  # the links that lead to nothing


class _Level:
    """The folders that the first segments of a glob lead to. All the globs that start alike share it."""

    def __init__(self, folders: dict[str, _Folder]) -> None:
        self.folders = folders
        self.below: dict[str, _Level] = {}  # by the next segment
        self.stamps: Stamps = {
            str.__str__(path): then for each in folders.values() for path, then in each.stamps.items()
        }
        self.checksum = crc32(os.fsencode("\0".join(sorted(self.stamps))))
        self.broken = [(path, name) for path, each in folders.items() for name in each.broken if name[0] != "."]
        self._indexes: dict[bool, tuple[globs.Names, dict[str, list[str]]]] = {}

    def fitting(self, segment: str, *, are_files: bool) -> list[str]:
        """The paths of the files, or else of the folders, that lie in these folders and fit a segment."""
        if are_files not in self._indexes:
            holders = defaultdict(list)
            for path, folder in self.folders.items():
                for name in folder.files if are_files else folder.folders:
                    holders[name].append(path)
            self._indexes[are_files] = globs.Names(holders), holders
        names, held_by = self._indexes[are_files]
        return [f"{path}/{name}" for name in names.fitting(segment) for path in held_by[name]]


class Listing:
    def __init__(self) -> None:
        self.watched: set[str] = set()
        self.searches: dict[str, Search] = {}
        self.broken_links: dict[str, list[str]] = {}  # those that fit each pattern, if any
        self._folders: dict[str, _Folder] = {}
        self._starts: dict[str, _Level] = {}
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
        self._starts = {path: known for path, known in self._starts.items() if not path.startswith(folder)}
        self._results = {pattern: found for pattern, found in self._results.items() if not pattern.startswith(folder)}

    def split(self, pattern: str) -> tuple[str, list[str]]:
        """A pattern's fixed start and the rest. A name that exists as written, such as work[1], is fixed."""
        if not globs.has_magic(pattern):
            return pattern, []
        folder, _, last = pattern.rpartition("/")
        if "{" not in folder and not globs.has_magic(folder) and globs.has_magic(last):  # as most are
            listed = self._list(folder)
            return (pattern, []) if last in listed.files or last in listed.folders else (folder, [last])
        names = pattern.split("/")
        for index, name in enumerate(names):
            if ("{" in name or globs.has_magic(name)) and not os.path.lexists("/".join(names[: index + 1])):
                return "/".join(names[:index]), names[index:]
        return pattern, []

    def forms(self, pattern: str) -> list[tuple[str, list[str]]]:
        """As `split`, for each of the patterns that braces with folders in them stand for."""
        start, segments = self.split(pattern)
        if not globs.spans_names("/".join(segments)) and (len(segments) < 2 or "{" not in "".join(segments)):
            return [(start, segments)]
        return [self.split(os.path.normpath("/".join([start, *form]))) for form in globs.forms("/".join(segments))]

    def glob(self, pattern: str) -> list[str]:
        """The files that fit an absolute pattern, sorted. With a closing slash, the folders."""
        if pattern not in self._results:
            found: set[str] = set()
            visited: list[_Level] = []
            for start, segments in self.forms(pattern.removesuffix("/")):
                found.update(self._search(start, segments, visited, are_files=not pattern.endswith("/")))
                for folder, name in visited[-1].broken if segments else ():
                    if globs.name_matcher(segments[-1])(name):
                        self.broken_links.setdefault(pattern, []).append(f"{folder}/{name}")
            self._results[pattern] = sorted(found)
            checksum = crc32(
                os.fsencode("\0".join([*self._results[pattern], *(str(each.checksum) for each in visited)]))
            )
            self.searches[str.__str__(pattern)] = [each.stamps for each in visited], checksum
        return self._results[pattern]

    def _search(self, start: str, segments: list[str], visited: list[_Level], *, are_files: bool) -> list[str]:
        above = start if segments else os.path.dirname(start)
        level = nearest = self._start_at(above)
        while not any(nearest.stamps.values()):  # the start may be made later, in the nearest folder that exists
            nearest = self._start_at(above := os.path.dirname(above))
        visited.append(nearest)
        if not segments:
            return [start] if (self.is_file(start) if are_files else os.path.isdir(start)) else []
        segments = [*segments, "*"] if segments[-1] == "**" else segments
        for segment in segments[:-1] if are_files else segments:
            if segment not in level.below:
                paths = self._trees(level) if segment == "**" else level.fitting(segment, are_files=False)
                level.below[segment] = _Level(
                    {path: self._list(path) for path in paths if self._is_entered(path, level)}
                )
            visited.append(level := level.below[segment])
        return level.fitting(segments[-1], are_files=True) if are_files else list(level.folders)

    def _start_at(self, folder: str) -> _Level:
        if folder not in self._starts:
            self._starts[folder] = _Level({folder: self._list(folder)})
        return self._starts[folder]

    def _is_entered(self, path: str, level: _Level) -> bool:
        return path in level.folders or not self._list(path).is_output

    def _trees(self, level: _Level) -> list[str]:
        """The folders that a ** reaches, each real one once.

        Links are followed last, so that a folder which is also reached without one is known by its own name.
        """
        found: dict[str, str] = {}  # by real path
        tops = deque(sorted(level.folders, key=lambda path: (os.path.realpath(path or "/") != path, path)))
        while tops:
            todo = [(top := tops.popleft(), os.path.realpath(top or "/"))]
            while todo:
                path, real = todo.pop()
                if real in found:
                    continue
                found[real], folder = path, self._list(path)
                for name in sorted(name for name in folder.folders if name[0] != "."):
                    below = f"{path}/{name}"
                    if self._list(below).is_output or self._list(below).is_environment:
                        continue
                    if below not in folder.stamps:  # which only a link is
                        todo.append((below, f"{real}/{name}"))
                    elif not is_inside(real, os.path.realpath(below)):  # else it leads back up
                        tops.append(below)
        return list(found.values())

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
                            elif entry.is_symlink():
                                folder.broken += (entry.name,)
                        except OSError as error:
                            if error.errno != errno.ELOOP:  # a link that leads to itself is no file
                                raise
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
            folder.is_output = STATE in folder.folders
            folder.is_environment = "conda-meta" in folder.folders or "pyvenv.cfg" in folder.files
        return folder
