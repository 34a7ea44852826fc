"""Knows which paths are buildpy's own. Every deletion and overwrite goes through here, and refuses any other path.

A path is ours if it really lies, with its links resolved, in an output folder, the user's cache or a scratch folder; if
it is a manifest that we wrote; or while it is `granted`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from buildpy.builddir.layout import MARK, STATE, cache_dir, is_inside
from buildpy.errors import UserError

_MAY_BE_LINKS = (STATE, "obj", "gen")  # a user may keep these parts of an output folder on another disk
_scratch: list[str] = []
_granted: list[str] = []


def is_ours(path: str) -> bool:
    # After a link, `..` does not lead where its spelling says.
    folder, path = path if path.endswith(("/", "/.", "/..")) else os.path.dirname(path), os.path.abspath(path)
    if path in _granted or (path.endswith("/build.ninja") and is_our_manifest(path)):
        return True
    home = _home_of(path)
    return bool(home) and is_inside(os.path.realpath(folder), os.path.realpath(home))


def is_our_manifest(path: str) -> bool:
    """One that a crash left empty or full of zeros counts too."""
    with suppress(OSError), open(path, "rb") as file:
        return MARK.startswith(file.read(len(MARK)).rstrip(b"\0"))
    return False


def is_free_for(path: str, mark: bytes) -> bool:
    """Whether a result may take a name of buildpy's choice. Each earlier one has `mark` near its start, or is blank."""
    if not os.path.isfile(path) or os.path.islink(path):
        return True
    with open(path, "rb") as file:
        return not (start := file.read(1000).strip(b"\0")) or mark in start


def set_aside(path: str, place: str) -> str:
    """Move a user's file out of a folder that must be emptied, to `place` or a free name beside it. Returns that."""
    import shutil

    target = next(it for number in count() if not os.path.lexists(it := f"{place}.{number}" if number else place))
    os.makedirs(os.path.dirname(target), exist_ok=True)
    return shutil.move(path, target)


def _home_of(path: str) -> str:
    """The folder of ours in which a path seems to lie, going by its spelling."""
    cache, below = cache_dir(), path
    while (folder := os.path.dirname(below)) != below:
        if folder in _scratch:
            return folder
        if folder == cache or os.path.isdir(f"{folder}/{STATE}"):
            may_be_link = folder == cache or os.path.basename(below) in _MAY_BE_LINKS
            return below if may_be_link and below != path else folder
        below = folder
    return ""


def check(path: str) -> None:
    """Refuse to go on if something that is not ours lies at `path`."""
    if os.path.lexists(path) and not is_ours(path):
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if real == os.path.abspath(path):
            raise UserError(f"{path} was not made by buildpy, and is in the way", hint="move it")
        raise UserError(f"{path} leads outside the build folder, to {real}", hint="remove the link on the way to it")


def remove(path: str) -> None:
    """Delete a file or a link, if there is one."""
    check(path)
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    """As `remove`, but a folder goes too, with all that it holds. No link is followed."""
    import shutil

    check(path)
    shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else remove(path)


def move(source: str, target: str) -> None:
    check(source)
    check(target)
    os.replace(source, target)


def overwrite(path: str, data: bytes) -> None:
    """Write in place, so that a link, a pipe or a device stays what it is."""
    check(path)
    with open(path, "wb") as file:
        file.write(data)


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Yields a temporary path. What is written there takes the place of `path` at once, if all goes well."""
    check(path)
    folder, name = os.path.split(path)
    os.makedirs(folder or ".", exist_ok=True)
    temporary = os.path.join(folder, f".{name[:200]}.tmp")  # a fixed name, so that the next run replaces a leftover
    try:
        yield temporary
        if os.path.lexists(temporary):
            os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


@contextmanager
def granted(path: str) -> Iterator[None]:
    """Treat one path as ours, as the user has named it for a result, or the caller has seen that we made it."""
    _granted.append(path := os.path.abspath(path))
    try:
        yield
    finally:
        _granted.remove(path)


@contextmanager
def scratch(inside: str | None = None, prefix: str = "buildpy-") -> Iterator[str]:
    """A temporary folder, by its real path."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix=prefix, dir=inside) as made:
        _scratch.append(folder := os.path.realpath(made))
        try:
            yield folder
        finally:
            _scratch.remove(folder)
