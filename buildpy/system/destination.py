"""Writes a result, such as a JUnit file, to a path that the user named.

A link, pipe or device there is written through, unless the path is buildpy's own choice.
"""

import os
import sys
from contextlib import suppress

from buildpy.builddir import files, owned
from buildpy.errors import UserError

_STDOUT, _STDERR = 1, 2


class Destination:
    """If the path is standard output, only the result goes there, and other output moves to standard error."""

    def __init__(self, path: str, mark: bytes = b"") -> None:
        """For a path of buildpy's own choice, `mark` is what each of its results has near the start."""
        self.path, self._handle, self._is_named = path, None, not mark
        if mark and not owned.is_free_for(path, mark):
            raise UserError(f"{path} was not made by buildpy, and is in the way", hint="move it, or give -o")
        if _is_open_as(path, _STDOUT):
            sys.stdout.flush()
            self._handle = os.dup(_STDOUT)
            os.dup2(_STDERR, _STDOUT)
        elif _is_open_as(path, _STDERR):
            self._handle = os.dup(_STDERR)

    def write(self, data: bytes) -> None:
        try:
            os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
            if self._handle is not None:  # opening it by name would empty a log that the shell appends to
                with os.fdopen(os.dup(self._handle), "wb") as file:
                    file.write(data)
                return
            with owned.granted(self.path):  # a failed write must not cost the earlier result
                (files.write if self._can_be_replaced() else owned.overwrite)(self.path, data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None

    def is_same_as(self, other: str) -> bool:
        return os.path.isfile(self.path) and os.path.samefile(self.path, other)

    def discard(self) -> None:
        """Remove an earlier result, or empty it if the path is a link or a mount."""
        path = self.path
        if self._handle is None and os.path.isfile(path) and not os.path.abspath(path).startswith(("/dev/", "/proc/")):
            with owned.granted(path):
                owned.remove(path) if self._can_be_replaced() else self.write(b"")

    def _can_be_replaced(self) -> bool:
        """Whether the path is free, or is the only name of a plain file in a folder that may be changed."""
        path = self.path
        if not (self._is_named and os.path.lexists(path)):
            return True
        is_plain = os.path.isfile(path) and not os.path.islink(path) and not os.path.ismount(path)
        return is_plain and os.stat(path).st_nlink == 1 and os.access(os.path.dirname(path) or ".", os.W_OK)


def _is_open_as(path: str, handle: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(handle))
    return False
