"""Reads and writes files atomically, and loads and saves JSON files that carry a format number."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from buildpy.builddir import owned
from buildpy.errors import UserError

T = TypeVar("T")
FORMAT = 1
MARK = b'"format"'  # every JSON file of ours has it near the start
_CURRENT = b'{"format":%d,' % FORMAT  # how a file that this version wrote starts
Signature = tuple[int, int] | None


class Stored(msgspec.Struct, kw_only=True):
    format: int = FORMAT


def signature(path: str) -> Signature:
    """A file's time and size, or None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes, *, time: int | None = None) -> None:
    """Replace a file atomically. `time` sets its modification time, in nanoseconds."""
    write_parts(path, [data], time=time)


def write_lines(path: str, lines: Sequence[str]) -> None:
    """Write a thousand lines at a time, so that no second copy of a large file is held in memory."""
    write_parts(path, (os.fsencode("".join(lines[at : at + 1000])) for at in range(0, len(lines), 1000)))


def write_parts(path: str, parts: Iterable[bytes], *, if_changed: bool = False, time: int | None = None) -> None:
    try:
        with owned.replacing(path) as temporary:
            with open(temporary, "wb", buffering=1 << 18) as file:
                file.writelines(parts)
            if time is not None:
                os.utime(temporary, ns=(time, time))
            if if_changed and _are_equal(temporary, path):
                owned.remove(temporary)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _are_equal(first: str, second: str) -> bool:
    if not os.path.isfile(second) or os.path.getsize(first) != os.path.getsize(second):
        return False
    with open(first, "rb") as one, open(second, "rb") as other:
        return all(chunk == other.read(1 << 18) for chunk in iter(lambda: one.read(1 << 18), b""))


def write_if_changed(path: str, data: bytes) -> None:
    if not (os.path.isfile(path) and os.path.getsize(path) == len(data) and read(path) == data):
        write(path, data)


def save(path: str, value: object) -> None:
    write_if_changed(path, msgspec.json.encode(value) + b"\n")


def load(path: str, kind: type[T], hint: str = "run `buildpy configure`") -> T:
    try:
        data = read(path)
        found = 0 if data.startswith(_CURRENT) else msgspec.json.decode(data, type=Stored).format
        if found > FORMAT:
            raise UserError(f"{path} has format {found}, from a newer buildpy", hint="upgrade buildpy")
        return msgspec.json.decode(data, type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', error)}", hint=hint) from None


def load_cache(path: str, kind: type[T]) -> T | None:
    """Load a cache file. Returns None if it is missing, damaged or of another format."""
    try:
        return load(path, kind)
    except UserError:
        return None


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Lock a folder, waiting if need be. The kernel releases the lock however the process ends."""
    import fcntl

    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
