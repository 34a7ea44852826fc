"""Remembers the names and links in the project's folders.

ninja goes by the times of the files that a step read. So it cannot see a new header that hides one of those, or a link
that now leads to another old file.
"""

import os
import time
from collections.abc import Iterable

from msgspec import Struct

from buildpy.store import contents, files, graph
from buildpy.store.files import Signature, Stored, signature
from buildpy.store.layout import STATE, Layout, is_inside, is_text
from buildpy.toolchains.file_kinds import may_be_included

NAME = "folders.json"
# A folder that holds one of these is a build folder, an environment or a cache.
_NOT_SOURCES = frozenset({STATE, "CMakeCache.txt", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_NEVER_ENTERED = ("__pycache__", "node_modules")
_SETTLED = 2 * 10**9  # nanoseconds. Until then a folder may change again and keep its time.


class _Folder(Struct, array_like=True, gc=False):
    signature: Signature
    names: str  # of the files that might be included, joined by /
    folders: list[str]
    links: dict[str, str]  # where each leads in the end


class _Stored(Stored, kw_only=True):
    """Paths in the project start from its root, as "/src", so that a copy of it finds nothing changed."""

    folders: dict[str, _Folder]
    outside: list[str] = []  # include folders that lie elsewhere, and folders of sources that lie behind a link
    outer_links: dict[str, str] = {}  # those elsewhere that lead to a file or folder in use, and where each leads
    generated: list[str] = []  # from the output folder


class Folders:
    def __init__(self, root: str, layout: Layout) -> None:
        self._root, self._layout = root, layout
        self._before = files.load_cache(layout.state(NAME), _Stored)
        if not self._before and os.path.exists(layout.state(graph.NAME)):  # it is lost, so any file may be new
            self._before = _Stored(folders={})
        self._known = self._before.folders if self._before else {}
        self._now = _Stored(folders={})
        self._recent = time.time_ns() - _SETTLED
        self.signatures: dict[str, Signature] = {}  # of the folders, as they are now
        self._scan("")
        self._folder_links = tuple(f"{path}/" for path in self._links(self._now) if os.path.isdir(path))
        self._own, self._walked = (f"{root}/", f"{layout.out}/"), set[str]()
        for link in self._before.outer_links if self._before else ():
            self.note_links(link)

    def real(self, path: str) -> str:
        """A path with the project's links to folders resolved. ninja takes `link/..` for the folder above the link."""
        if not self._folder_links and path.startswith(self._own):
            return path
        if not f"{path}/".startswith(self._own):
            self.note_links(path)
        if not f"{path}/".startswith(self._folder_links):
            return path
        self.note_links(path)
        folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
        real = os.path.realpath(folder)
        self._follow([real])
        return os.path.join(real, name) if name else real

    def include_folder(self, path: str) -> None:
        """One that a recipe names is the project's own, wherever it lies."""
        if not f"{path}/".startswith(self._own):
            self._follow({str(path), os.path.realpath(path)})

    def as_before(self) -> "Folders":
        """For a check that plans nothing, and so does not learn what is generated and which links are used."""
        if self._before:
            self._follow(self._before.outside)
            self._now.generated = self._before.generated
        return self

    def note_generated(self, paths: Iterable[str]) -> None:
        self._now.generated = sorted(path.removeprefix(self._layout.out) for path in paths if may_be_included(path))

    def watched(self) -> list[str]:
        return [*map(self._absolute, self._now.folders), *map(os.path.dirname, self._now.outer_links)]

    def are_the_same_folders(self) -> bool:
        return self._now.folders.keys() == self._known.keys()

    def new_files(self) -> list[str]:
        if not self._before:
            return []
        found = self._only_in(self._now, self._before)
        for link in filter(os.path.isdir, self.changed_links()):  # all that lies behind it may be new
            found += [f"{link}/{path}" for path in self._files_below(os.path.realpath(link))]
        return found

    def gone_files(self) -> list[str]:
        return self._only_in(self._before, self._now) if self._before else []

    def _only_in(self, one: _Stored, other: _Stored) -> list[str]:
        found = [self._layout.out + path for path in set(one.generated).difference(other.generated)]
        # A folder that only one of them looked into has not changed for that.
        unseen = tuple(f"{self._key(path)}/" for path in one.outside if path not in other.outside and other.folders)
        for key, folder in one.folders.items():
            names = other.folders[key].names if key in other.folders else ""
            if folder.names != names and not f"{key}/".startswith(unseen):
                only = set(folder.names.split("/")).difference(names.split("/"), [""])
                found += [f"{self._absolute(key)}/{name}" for name in only]
        return found

    def changed_links(self) -> dict[str, str]:
        """Each link that has come, has gone or leads elsewhere, and where it led before."""
        if not self._before:
            return {}
        old, new = self._links(self._before), self._links(self._now)
        changed = {path: old.get(path, path) for path in {*old, *new} if old.get(path) != new.get(path)}
        outer = self._before.outer_links.items()
        return changed | {path: end for path, end in outer if self._now.outer_links.get(path) != end}

    def digest(self) -> str:
        """Of all that decides which file an #include finds."""
        now = self._now
        names = sorted(f"{key}/{name}" for key, folder in now.folders.items() for name in folder.names.split("/"))
        return contents.key_of([*names, *now.generated, repr(sorted((self._links(now) | now.outer_links).items()))])

    def save(self) -> None:
        files.save(self._layout.state(NAME), self._now)

    def _files_below(self, top: str) -> list[str]:
        below = ((self._absolute(key), folder) for key, folder in self._now.folders.items())
        return [
            f"{path}/{name}"[len(top) + 1 :]
            for path, folder in below
            if is_inside(path, top) and folder.names
            for name in folder.names.split("/")
        ]

    def _links(self, stored: _Stored) -> dict[str, str]:
        return {
            f"{self._absolute(key)}/{name}": self._absolute(real)
            for key, folder in stored.folders.items()
            for name, real in folder.links.items()
        }

    def _key(self, path: str) -> str:
        return path[len(self._root) :] if is_inside(path, self._root) else f"/{path}"

    def _absolute(self, key: str) -> str:
        return key[1:] if key.startswith("//") else self._root + key

    def note_links(self, path: str) -> None:
        """Remember the links outside the project by which a path is reached, such as sdk/current."""
        while path != "/" and path not in self._walked:
            self._walked.add(path)
            if os.path.islink(path):
                if not is_inside(path, self._root) and is_text(path + os.path.realpath(path)):
                    self._now.outer_links[str(path)] = os.path.realpath(path)
                self.note_links(os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path))))
            path = os.path.dirname(path)

    def _follow(self, folders: Iterable[str]) -> None:
        for folder in sorted(folders):
            is_known = self._key(folder) in self._now.folders or folder in self._now.outside
            if not is_known and is_text(folder) and not is_inside(self._root, folder):
                self._now.outside.append(folder)
                self._scan(self._key(folder))

    def _scan(self, top: str) -> None:
        todo = [top]
        while todo:
            key = todo.pop()
            path, known = self._absolute(key), self._known.get(key)
            now = self.signatures[path] = signature(path)
            folder = known if known and now and known.signature == now else self._read(path, now, is_top=key == top)
            if folder:
                if folder.links:
                    ends = {name: self._key(os.path.realpath(f"{path}/{name}")) for name in folder.links}
                    folder = _Folder(folder.signature, folder.names, folder.folders, {})
                    folder.links = {name: end for name, end in ends.items() if is_text(end)}
                self._now.folders[key] = folder
                todo += [f"{key}/{name}" for name in folder.folders]

    def _read(self, path: str, now: Signature, *, is_top: bool) -> _Folder | None:
        try:
            with os.scandir(path) as listed:
                entries = list(listed)
        except OSError:  # it has just gone, or is another user's
            return None
        names = [entry.name for entry in entries]
        if not is_top and not _NOT_SOURCES.isdisjoint(names):
            return None
        joined = "/".join(names)
        if "/." in f"/{joined}" or not is_text(joined):
            entries = [entry for entry in entries if entry.name[0] != "." and is_text(entry.name)]
        folder = _Folder(now if now and now[0] < self._recent else None, "", [], {})
        names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
        for entry in entries if len(names) < len(entries) else ():
            if entry.is_symlink():
                folder.links[entry.name] = ""
                names.append(entry.name)
            elif entry.is_dir() and entry.name not in _NEVER_ENTERED:
                folder.folders.append(entry.name)
        folder.names = "/".join(filter(may_be_included, names))
        return folder
