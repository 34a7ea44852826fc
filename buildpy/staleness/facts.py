"""Facts and their storage. A fact is one thing that a step saw, such as a file's contents or a missing path.

Paths are spelled as the step spelled them, from the folder where ninja runs. So they follow a checkout that moves.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from buildpy.builddir import files
from buildpy.staleness import quick
from buildpy.staleness.quick import Stamp

# A fact is a subject and a value. The value's first character says what kind of fact it is.
Fact = tuple[str, str]
CONTENTS = "#"  # a file's digest, and an x if it can be run
STAMP = "@"  # a file's stamp, where its digest is unknown or not worth taking
SIZE_AND_MTIME = "T"  # the size and time of a large file of the build's own
KIND = "K"  # whether a path is a file or a folder
FOLDER_OR_MISSING = "D"  # a compiler found a folder there. It would do the same if nothing were there.
NAMES = "N"  # all the names in a folder, with a slash after those of folders
LINK = "L"  # a symbolic link's text, or nothing for a path that is no link
REAL = "R"  # where a path leads
VARIABLE = "V"
LOOKUP = "S"  # the contents of what a search finds. Its subject is VARIABLE:NAME, or VARIABLE:PATH to fall back on.
WHICH = "W"  # the real folder in which a search of PATH finds a name, or nothing
MISSING = "-"
UNKNOWN = STAMP + "?"  # it changed while the step ran, so this never holds

# Facts are stored in groups, one for each folder, as most steps see the same of most folders.
Found = tuple[Fact, ...]
Missed = tuple[str, tuple[str, ...]]  # a folder, and the paths below it that were looked for in vain
Facts = tuple[tuple[Found, ...], tuple[Missed, ...]]

LARGE = 64 << 20  # bytes
MAX_HASHED = 4 << 20  # bytes; the watcher hashes no larger file


def stamp_value(found: Stamp | None) -> str:
    return STAMP + " ".join(map(str, found)) if found else MISSING


def contents_value(digest: str, mode: int) -> str:
    return CONTENTS + digest + "x" * bool(mode & 0o111)


def digest(path: str) -> str:
    """A file's digest: the watcher's hash for a file that it may have hashed, and a quicker one for a larger file."""
    import hashlib

    with open(path, "rb") as file:
        chunk = file.read(MAX_HASHED + 1)
        found = hashlib.sha256() if len(chunk) > MAX_HASHED else hashlib.blake2b(digest_size=16)
        while chunk:
            found.update(chunk)
            chunk = file.read(1 << 20)
    return found.hexdigest()[:32]


def load(path: str) -> Any:
    """What `save` stored; or None if the file is missing or damaged."""
    return quick.unpack(files.read(path)) if os.path.isfile(path) else None


def save(path: str, value: object) -> None:
    files.write(path, quick.pack(value))


def each_fact(facts: Facts) -> Iterator[Fact]:
    """Yield each fact of the groups."""
    found, missed = facts
    yield from (fact for group in found for fact in group)
    yield from ((path, MISSING) for folder, paths in missed for path in below(folder, paths))


def below(folder: str, paths: Iterable[str]) -> Iterator[str]:
    start = "" if folder == "." else folder.rstrip("/") + "/"
    return (start + path for path in paths)


class Grouper:
    """Turns single facts into groups. Equal groups become one object, which is stored once and judged once."""

    def __init__(self, ninja_dir: str, known: Iterable[Facts] = ()) -> None:
        self._ninja_dir, self._shared = ninja_dir, dict[Any, Any]()
        self._nearest: dict[str, tuple[str, str]] = {"": (".", ""), "/": ("/", "")}
        for group in {id(group): group for found, missed in known for group in (*found, *missed)}.values():
            self._shared[group] = group
            self._shared.update((part, part) for part in group)

    def group(self, found: Iterable[Fact], missed: Iterable[str]) -> Facts:
        present: dict[str, list[Fact]] = defaultdict(list)
        for fact in found:
            present[fact[0].rpartition("/")[0]].append(fact)
        absent: dict[str, list[str]] = defaultdict(list)
        for path in missed:
            above, slash, name = path.rpartition("/")
            folder, start = self._nearest.get(above or slash) or self._existing(above)
            absent[folder].append(start + name)
        order = sorted(
            present, key=lambda folder: (folder.startswith("/"), folder)
        )  # the project's own are named first
        return (
            tuple(self._intern_sorted(present[folder]) for folder in order),
            tuple(
                self._intern((self._intern(folder), self._intern_sorted(absent[folder]))) for folder in sorted(absent)
            ),
        )

    def _existing(self, folder: str) -> tuple[str, str]:
        """The nearest folder that exists, and the rest of the way."""
        if folder not in self._nearest:
            if os.path.isdir(os.path.join(self._ninja_dir, folder)):
                self._nearest[folder] = folder, ""
            else:
                above, slash, name = folder.rpartition("/")
                nearest, start = self._existing(above or slash)
                self._nearest[folder] = nearest, f"{start}{name}/"
        return self._nearest[folder]

    def _intern(self, value: Any) -> Any:
        return self._shared.setdefault(value, value)

    def _intern_sorted(self, items: list[Any]) -> Any:
        group = tuple(sorted(items))
        return self._shared.get(group) or self._intern(tuple(map(self._intern, group)))
