"""Versions of os.path.isfile, shutil.which and the like that record their answers as inputs of the configure.

Configure looks for compilers and externals through these, so it runs again when one appears or goes. Outside
`recording`, they only answer.
"""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase

from buildpy.builddir import files
from buildpy.builddir.layout import Layout, is_inside
from buildpy.staleness import facts, quick, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.log import Observed, Reader

_notes: ContextVar[tuple[Observed, Layout] | None] = ContextVar("notes", default=None)


@contextmanager
def recording(layout: Layout | None = None, *, but_for: str = "") -> Iterator[Observed]:
    """Record the lookups made inside. An outer `recording` gets them too, except those below the folder `but_for`."""
    seen, outer = Observed(), _notes.get()
    token = _notes.set((seen, layout) if layout else outer and (seen, outer[1]))
    try:
        yield seen
    finally:
        _notes.reset(token)
        if but_for:
            seen.found = {fact for fact in seen.found if not is_inside(fact[0], but_for)}
            seen.missed = {path for path in seen.missed if not is_inside(path, but_for)}
        note(seen)


def note(seen: Observed) -> None:
    if notes := _notes.get():
        notes[0].add(seen)


def record_if_unchanged(seen: Observed) -> bool:
    """If all that an earlier configure saw still holds, record it again and return True."""
    notes = _notes.get()
    disk = Disk(notes[1] if notes else Layout("/", "/"))
    if is_true := all(map(disk.holds, seen.found)) and not any(map(disk.kind, seen.missed)):
        note(seen)
    return is_true


def _note(subject: str, value: str) -> None:
    if notes := _notes.get():
        subject = str.__str__(subject)  # text from a recipe is a subclass, which cannot be stored
        notes[0].missed.add(subject) if value == facts.MISSING else notes[0].found.add((subject, value))


def _kind(path: str) -> int:
    kind = quick.kind(quick.stamp(path))
    _note(os.path.join(os.getcwd(), path), f"{facts.KIND}{kind}" if kind else facts.MISSING)
    return kind


def exists(path: str) -> bool:
    return bool(_kind(path))


def is_file(path: str) -> bool:
    return _kind(path) == stat.S_IFREG


def is_dir(path: str) -> bool:
    return _kind(path) == stat.S_IFDIR


def depend_on(path: str) -> None:
    """Record a file that is about to be read."""
    _note(os.path.join(os.getcwd(), path), facts.stamp_value(quick.stamp(path)))


def depend_on_variable(name: str) -> None:
    _note(name, facts.VARIABLE + quick.variables_of(dict(os.environ)).get(name, ""))


def realpath(path: str) -> str:
    real = os.path.realpath(path)
    if os.path.isabs(path) and exists(path):
        _note(path, facts.REAL + real)
    return real


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder; none if it does not exist."""
    if not is_dir(folder):
        return []
    if notes := _notes.get():
        _note(folder, Disk(notes[1], {}).value(folder, facts.NAMES))
    return sorted(os.listdir(folder))


def matching(folder: str, pattern: str) -> list[str]:
    """The paths in a folder that fit a pattern, whose last name alone may have wildcards."""
    folder, last = os.path.split(os.path.join(folder, pattern))
    return [f"{folder}/{name}" for name in names_in(folder) if fnmatchcase(name, last)]


def which(program: str) -> str | None:
    """As shutil.which.

    A program that was found is kept whatever a later PATH holds; a missing one is looked for again.
    """
    found = shutil.which(program)
    if found or "/" in program:
        depend_on(found or program)
    elif notes := _notes.get():
        _note(program, Disk(notes[1]).value(program, facts.WHICH))
    return found


@contextmanager
def watching(programs: list[str], environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield an environment in which to run probes under the watcher, and record what they read."""
    notes = _notes.get()
    if not notes or not os.path.isfile(notes[1].state(watcher.LIBRARY)):
        yield environment
        return
    with watcher.watching(notes[1], environment) as (watched, log):
        yield watched
        disk = Disk(notes[1])
        seen = Reader(disk, "/", disk.variables, by_stamp=True).read(files.read(log), time.time_ns())
    seen.mark_unwatched(filter(None, map(which, programs)))
    note(seen)
