"""What `buildpy build` knows of the bytes behind each output. Paths are spelled as in commands."""

import os
from collections.abc import Iterable

from msgspec import Raw, Struct
from msgspec.json import encode

from buildpy.store import files, graph, header_log, history
from buildpy.store.files import Stored
from buildpy.store.layout import Layout

NAME = "contents.json"
SOURCES = "sources.json"  # the part that a build with nothing to do reads
# The time, the size, the time of the last change of any kind, and the inode. No program can set the last two.
Status = tuple[int, int, int, int]


class Version(Struct, frozen=True, array_like=True, gc=False):
    """An earlier object of one compile."""

    key: str
    names: str  # as in `Contents`, when it was last up to date


class Made(Struct, array_like=True, gc=False):
    """One output."""

    stamp: int  # that of its line in ninja's log. With another, ninja has made it anew.
    key: str  # a digest of all that the step read and wrote
    earlier: tuple[Version, ...] = ()  # the newest first


class Contents(Stored, kw_only=True):
    graph: Status | None = None
    names: str = ""  # a digest of the names in the project's folders
    files: dict[str, tuple[Status, str]] = {}  # each one's digest, which holds while its status does
    made: dict[str, Made] = {}


class _Sources(Stored, kw_only=True):
    paths: list[str]
    statuses: Raw


def status(path: str, folder: int | None = None) -> Status | None:
    try:
        found = os.stat(path, dir_fd=folder)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ctime_ns, found.st_ino


def digest(path: str) -> str:
    from hashlib import blake2b  # a build with nothing to do needs none

    found = blake2b(digest_size=16)
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            found.update(chunk)
    return found.hexdigest()


def key_of(texts: Iterable[str]) -> str:
    from hashlib import blake2b

    return blake2b(os.fsencode("\0".join(texts)), digest_size=16).hexdigest()


def load(layout: Layout) -> Contents:
    return files.load_cache(layout.state(NAME), Contents) or Contents()


def save(layout: Layout, contents: Contents, sources: dict[str, Status]) -> None:
    """`sources` are the files that were read, and that no step makes."""
    own = [f"{layout.out}/{history.LOG}", f"{layout.out}/{header_log.NAME}", layout.state(graph.NAME)]
    known = {**sources, **{path: status(path) for path in own}}
    files.save(layout.state(NAME), contents)
    files.save(layout.state(SOURCES), _Sources(paths=list(known), statuses=Raw(encode(list(known.values())))))


def are_unchanged(layout: Layout) -> bool:
    """Whether no step has run, and no file that one read has changed, since the contents were saved."""
    known = files.load_cache(layout.state(SOURCES), _Sources)
    if not known:
        return False
    folder = os.open(layout.ninja_dir, os.O_RDONLY)
    try:
        return encode([status(path, folder) for path in known.paths]) == bytes(known.statuses)
    finally:
        os.close(folder)
