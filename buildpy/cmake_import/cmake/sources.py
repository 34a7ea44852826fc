"""Restores the source files that a project overwrites while CMake configures it."""

import os
from collections.abc import Collection, Iterator

from buildpy.builddir import files, owned
from buildpy.builddir.layout import STATE

_LARGEST_FILE, _MAX_BYTES = 1 << 20, 256 << 20


class Sources:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._before = dict(self._listed())
        self._links = {path: os.readlink(path) for path in self._before if os.path.islink(path)}
        self._texts: dict[str, bytes] = {}
        self.were_written = False
        left = _MAX_BYTES
        # newest first, as those are CMake's
        for path, (_, size) in sorted(self._before.items(), key=lambda each: -each[1][0]):
            if size <= min(left, _LARGEST_FILE) and path not in self._links and os.access(path, os.R_OK):
                self._texts[path], left = files.read(path), left - size

    def _listed(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for folder, below, names in os.walk(self._folder):
            if folder != self._folder and ("CMakeCache.txt" in names or STATE in below):
                below[:] = []
                continue
            for path in (f"{folder}/{name}" for name in (*names, *below)):
                if os.path.islink(path) or os.path.isfile(path):
                    status = os.lstat(path)
                    yield path, (status.st_mtime_ns, status.st_size)
            below[:] = [name for name in below if name[0] != "." and name != "CMakeFiles"]

    def restore(self, written: Collection[str], scratch: str) -> None:
        """Restore the files that CMake has `written`, or that name `scratch`.

        Any other change may be the user's own.
        """
        for path, now in list(self._listed()):
            if now != self._before.get(path) and (path in written or _names(path, scratch)):
                self.were_written = True
                with owned.granted(path):
                    self._restore(path)

    def _restore(self, path: str) -> None:
        if path in self._texts and not os.path.islink(path):
            owned.overwrite(path, self._texts[path])
            os.utime(path, ns=(self._before[path][0],) * 2)
        elif path in self._links or path not in self._before:
            owned.remove(path)
            if path in self._links:
                os.symlink(self._links[path], path)


def _names(path: str, folder: str) -> bool:
    return folder in os.readlink(path) if os.path.islink(path) else os.fsencode(folder) in files.read(path)
