"""Writes a result, such as a JUnit file, to a path that the user named.

A link, pipe or device there is written through.
"""

import os
import sys
from contextlib import suppress

from buildpy.builddir import files

_STDOUT, _STDERR = 1, 2


class Destination:
    """If the path is standard output, only the result goes there, and other output moves to standard error."""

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
            # Use the open handle: opening by name would empty a log that the shell appends to.
            with open(self.path if self._handle is None else os.dup(self._handle), "wb") as file:
                file.write(data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None

    def discard(self) -> None:
        """Remove an earlier result, or empty it if the path is a link or a mount."""
        path = self.path
        if self._handle is None and os.path.isfile(path) and not os.path.abspath(path).startswith(("/dev/", "/proc/")):
            is_only_name = not os.path.islink(path) and os.stat(path).st_nlink == 1 and not os.path.ismount(path)
            files.remove(path) if is_only_name else self.write(b"")


def _is_open_as(path: str, handle: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(handle))
    return False
