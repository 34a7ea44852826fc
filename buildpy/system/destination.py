"""Writes a result to a path that the user named. A link, a pipe or a device there stays what it is."""

import os
import sys
from contextlib import suppress

from buildpy.builddir import files

_STDOUT, _STDERR = 1, 2


class Destination:
    """If the path is standard output, the result has that to itself, and all else now goes to standard error."""

    def __init__(self, path: str) -> None:
        self.path, self._handle = path, None
        if _is_open_as(path, _STDOUT):
            sys.stdout.flush()
            self._handle = os.dup(_STDOUT)
            os.dup2(_STDERR, _STDOUT)
        elif _is_open_as(path, _STDERR):
            self._handle = os.dup(_STDERR)

    def write(self, data: bytes) -> None:
        try:
            os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
            # Opened again by its name, a log that the shell appends to would be emptied.
            with open(self.path if self._handle is None else os.dup(self._handle), "wb") as file:
                file.write(data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None

    def discard(self) -> None:
        """Take away an earlier result."""
        path = self.path
        if self._handle is None and os.path.isfile(path) and not os.path.abspath(path).startswith(("/dev/", "/proc/")):
            is_only_name = not os.path.islink(path) and os.stat(path).st_nlink == 1 and not os.path.ismount(path)
            files.remove(path) if is_only_name else self.write(b"")


def _is_open_as(path: str, handle: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(handle))
    return False
