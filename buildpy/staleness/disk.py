"""Compares recorded facts with the disk and the environment as they are now."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from buildpy.builddir.layout import STATE, Layout, cache_dir, is_inside
from buildpy.staleness import quick
from buildpy.staleness.facts import (
    CONTENTS,
    FOLDER_OR_MISSING,
    KIND,
    LINK,
    LOOKUP,
    MAX_HASHED,
    MISSING,
    NAMES,
    REAL,
    SIZE_AND_MTIME,
    STAMP,
    UNKNOWN,
    VARIABLE,
    WHICH,
    Fact,
    Facts,
    Found,
    Missed,
    below,
    contents_value,
    digest,
    load,
    save,
    stamp_value,
)
from buildpy.staleness.quick import CTIME, MODE, MTIME, SIZE, Stamp

_DIGESTS = "digests"
_SETTLED = 2 * 10**9  # nanoseconds. Some file systems count in seconds.
_NOT_LISTED = {"__pycache__/", "build.ninja", ".build.ninja.tmp"}


class Disk:
    """A cached view of the disk. It remembers every stamp that it has read, for the next quick check."""

    def __init__(self, layout: Layout, environment: Mapping[str, str] = os.environ) -> None:
        self.layout, self._start = layout, f"{layout.ninja_dir}/"
        self.variables = quick.variables_of(dict(environment))
        self._own: set[str] = set()
        self.stamps: dict[str, Stamp | None] = {}
        self.kinds: dict[str, int] = {}  # for paths of which only the type, or the absence, matters
        self.values: dict[str, str] = {}  # the variables that were read
        self.expected: dict[str, str] = {}  # the contents to answer with, for files that are about to be restored
        self._held: set[Fact] = set()
        self._changes: dict[int, Fact | None] = {}  # by the identity of a group, which `_groups` keeps alive
        self._groups: list[object] = []
        self._by_first_name: dict[int, dict[str, list[str]]] = {}
        self._real_folders: dict[str, str] = {}

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._start + path

    def stamp(self, path: str) -> Stamp | None:
        if path not in self.stamps:
            self.stamps[path] = quick.stamp(self.absolute(path))
        return self.stamps[path]

    def kind(self, path: str) -> int:
        if path not in self.kinds:
            self.kinds[path] = quick.kind(quick.stamp(self.absolute(path)))
        return self.kinds[path]

    @cached_property
    def digests(self) -> dict[str, tuple[Stamp, str]]:
        """The cached digests. Each is valid while its file has the stamp beside it."""
        return load(self.layout.state(_DIGESTS)) or {}

    def contents(self, path: str) -> str:
        if path in self.expected:
            return self.expected[path]
        if not (found := self.stamp(path)):
            return MISSING
        then, value = self.digests.get(path) or (None, UNKNOWN)
        if then != found:
            value = stamp_value(found)  # all that can be known of a file that cannot be read
            with suppress(OSError):
                taken = self._digest(path, found) if stat.S_ISREG(found[MODE]) else ""
                is_being_written = quick.stamp(self.absolute(path)) != found
                value = UNKNOWN if is_being_written else contents_value(taken, found[MODE])
            self.digests[path] = found, value
        return value

    def _digest(self, path: str, found: Stamp) -> str:
        """A file's digest.

        Those of large installed files, such as compilers, are cached for all of a user's folders.
        """
        is_installed = path.startswith("/") and not is_inside(path, self.layout.out)
        if found[SIZE] <= MAX_HASHED or not is_installed or found[CTIME] > time.time_ns() - _SETTLED:
            return digest(self.absolute(path))
        shared = f"{cache_dir()}/digests/{'-'.join(map(str, found))}"
        if not isinstance(taken := load(shared), str):
            taken = digest(path)
            with suppress(OSError):  # a home folder may be read-only
                if quick.stamp(path) == found:
                    save(shared, taken)
        return taken

    def changed_by_us(self, path: str, contents: str = "") -> None:
        """Note that the check itself has just written, moved or dated a file."""
        self.stamps.pop(path, None)
        self._own.add(path)
        if (found := self.stamp(path)) and contents.startswith(CONTENTS):
            self.digests[path] = found, contents

    def _names(self, folder: str) -> list[str] | None:
        self.stamp(folder)
        try:
            return os.listdir(self.absolute(folder))
        except OSError:
            return None

    def search(self, folders: str, name: str) -> str:
        """The first file of that name in the folders of a search path."""
        paths = (f"{folder}/{name}" for folder in folders.split(":") if folder)
        return next((path for path in paths if quick.kind(self.stamp(path)) == stat.S_IFREG), "")

    def value(self, subject: str, kind: str) -> str:
        """What a fact of this kind would say now."""
        if kind == CONTENTS:
            return self.contents(subject)
        if kind in (STAMP, MISSING):
            return stamp_value(self.stamp(subject))
        if kind == FOLDER_OR_MISSING:
            return FOLDER_OR_MISSING if self.kind(subject) in (0, stat.S_IFDIR) else KIND
        if kind == KIND:
            return KIND + str(self.kind(subject)) if self.kind(subject) else MISSING
        if kind == VARIABLE:
            return VARIABLE + self.values.setdefault(subject, self.variables.get(subject, ""))
        if kind == LOOKUP:
            variable, _, path = subject.partition(":")
            found = self.search(self.value(variable, VARIABLE)[1:], os.path.basename(path))
            return LOOKUP + (self.contents(found or path) if found or "/" in path else MISSING)
        if kind == WHICH:
            found = self.search(self.value("PATH", VARIABLE)[1:], subject)
            return WHICH + (found and os.path.realpath(os.path.dirname(self.absolute(found))))
        found_now = self.stamp(subject)
        if kind == LINK:
            self.stamp(os.path.dirname(subject) or ".")  # a link is changed by making it anew
            return LINK + (os.readlink(path) if os.path.islink(path := self.absolute(subject)) else "")
        if not found_now:
            return MISSING
        if kind == SIZE_AND_MTIME:
            return f"{SIZE_AND_MTIME}{found_now[SIZE]} {found_now[MTIME]}"
        if kind == REAL:
            return REAL + self._real(subject)
        # Build folders come and go beside a script, and Python lists its folder to find the modules there.
        with suppress(OSError), os.scandir(self.absolute(subject)) as entries:
            names = {each.name + "/" * each.is_dir() for each in entries}
            builds = {
                name for name in names if name[-1] == "/" and os.path.isdir(f"{self.absolute(subject)}/{name}{STATE}")
            }
            return NAMES + "\0".join(sorted(names - builds - _NOT_LISTED))
        return NAMES

    def _real(self, path: str) -> str:
        folder, name = os.path.split(self.absolute(path))
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        real = os.path.normpath(os.path.join(self._real_folders[folder], name))
        return os.path.realpath(real) if os.path.islink(real) else real

    def holds(self, fact: Fact) -> bool:
        subject, then = fact
        if then[0] == REAL:
            then = REAL + os.path.normpath(self.absolute(then[1:]))
        return self.value(subject, then[0]) == then != UNKNOWN

    def change(self, facts: Facts) -> Fact | None:
        """A fact that no longer holds, if there is one."""
        changes, (found, missed) = self._changes, facts
        for groups, judge in ((found, self._changed), (missed, self._appeared)):
            for group in groups:
                if (key := id(group)) not in changes:
                    changes[key] = judge(group)  # type: ignore[arg-type]
                    self._groups.append(group)
                if changes[key]:
                    return changes[key]
        return None

    def _changed(self, group: Found) -> Fact | None:
        for fact in () if self._held.issuperset(group) else group:
            if fact not in self._held:
                if not self.holds(fact):
                    return fact
                self._held.add(fact)
        return None

    def _appeared(self, group: Missed) -> Fact | None:
        """A missing path of the group that now exists. One listing of the folder rules out most of them at once."""
        folder, paths = group
        found = quick.stamp(self.absolute(folder))
        is_busy = found and (found[MODE] & stat.S_ISVTX or os.path.normpath(self.absolute(folder)) == self.layout.out)
        if not is_busy and (names := self._names(folder)) is not None:
            if id(paths) not in self._by_first_name:
                self._by_first_name[id(paths)] = defaultdict(list)
                for path in paths:
                    self._by_first_name[id(paths)][path.partition("/")[0]].append(path)
            by_name = self._by_first_name[id(paths)]
            paths = tuple(path for name in (*names, ".", "..") if name in by_name for path in by_name[name])
        elif not found and not self.stamp(folder):
            return None
        return next(((path, MISSING) for path in below(folder, paths) if self.kind(path)), None)

    def save(self, began: int, *, is_full_check: bool) -> None:
        """Store the stamps and digests.

        Files changed since `began` are left out, as they may change again within one tick.
        """

        def is_settled(path: str, found: Stamp | None) -> bool:
            lag = 0 if not found or found[CTIME] % 10**9 else _SETTLED
            return not found or found[CTIME] + lag < began or path in self._own

        settled = {path: found for path, found in self.stamps.items() if is_settled(path, found)}
        kept = {path: each for path, each in self.digests.items() if settled.get(path) == each[0]}
        if is_full_check:
            hashes = [hash(settled[path] or 0) if path in settled else None for path in self.stamps]
            save(
                self.layout.state(quick.STAMPS),
                (self.layout.ninja_dir, self.values, self.kinds, [*self.stamps], hashes),
            )
        else:  # only a whole check knows which digests are no longer needed
            kept |= {path: each for path, each in self.digests.items() if path not in self.stamps}
        save(self.layout.state(_DIGESTS), kept)
