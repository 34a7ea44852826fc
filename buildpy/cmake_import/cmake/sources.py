"""Puts back the user's files that a project changes while CMake configures or builds it in a scratch folder."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterable, Iterator

from buildpy.builddir import files, owned
from buildpy.builddir.layout import STATE, is_inside
from buildpy.errors import UserError, some

_SMALL, _MAX_BYTES = 1 << 20, 1 << 30
_NEVER_WRITTEN = (".git", "CMakeFiles", "_deps", STATE)
_MARKS = ("CMakeCache.txt", "pyvenv.cfg", "conda-meta", STATE)  # of other build folders, and of environments


class Sources:
    def __init__(self, folder: str, users_build: str, copies: str) -> None:
        """Copies of the files go into the folder `copies`."""
        self._folder, self._users_build, self._copies = folder, users_build, copies
        self._before = dict(self._listed())
        self._links = {path: os.readlink(path) for path in self._before if os.path.islink(path)}
        self._copy_of: dict[str, str] = {}
        self.were_written = False
        os.makedirs(copies, exist_ok=True)
        left = _MAX_BYTES
        # Small files first, and of each kind the newest, as those are CMake's.
        for path, (_, size) in sorted(self._before.items(), key=lambda each: (each[1][1] > _SMALL, -each[1][0])):
            if size <= (min(left, _SMALL) if users_build != folder and is_inside(path, users_build) else left):
                self.keep([path])
                left -= size

    def keep(self, paths: Iterable[str]) -> None:
        """Copy those of the user's files that have no copy yet."""
        for path in paths:
            if path in self._before and not (path in self._links or path in self._copy_of) and os.access(path, os.R_OK):
                self._copy_of[path] = shutil.copy2(path, f"{self._copies}/{len(self._copy_of)}")

    def _listed(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for folder, below, names in os.walk(self._folder):
            if folder not in (self._folder, self._users_build) and any(it in names or it in below for it in _MARKS):
                below[:] = []
                continue
            for path in (f"{folder}/{name}" for name in (*names, *below)):
                if os.path.islink(path) or os.path.isfile(path):
                    status = os.lstat(path)
                    yield path, (status.st_mtime_ns, status.st_size)
            below[:] = [name for name in below if name not in _NEVER_WRITTEN]

    def restore(self, written: Collection[str], scratch: str, products: Collection[str] = ()) -> None:
        """Put back the changed files that CMake is known to have changed. Any other change may be the user's own.

        Those are the ones that it has `written` or deleted, alone or with their folder; that name `scratch`; or that
        are copies of one of its `products`.
        """
        now, named, lost = dict(self._listed()), set(written), []
        folders = tuple(f"{path}/" for path in named if not os.path.lexists(path))
        for path in (each for each in self._before | now if now.get(each) != self._before.get(each)):
            if path in named or (_is_from(path, scratch, products) if path in now else path.startswith(folders)):
                self.were_written = True
                if path in self._before and path not in self._links and path not in self._copy_of:
                    lost.append(path)
                    continue
                with owned.granted(path):
                    self._restore(path)
        if lost:
            cause = f"the project's CMake has changed {some(lost)}, and the sources are too large to keep a copy of"
            raise UserError(cause, hint="run CMake in your own folder to make them again; import from a clean checkout")

    def _restore(self, path: str) -> None:
        if path in self._copy_of and os.path.isfile(path) and not os.path.islink(path):
            owned.overwrite(path, files.read(self._copy_of[path]))
            shutil.copystat(self._copy_of[path], path)
            return
        owned.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if path in self._links:
            os.symlink(self._links[path], path)
            os.utime(path, ns=(self._before[path][0],) * 2, follow_symlinks=False)
        elif path in self._copy_of:
            shutil.copy2(self._copy_of[path], path)


def _is_from(path: str, scratch: str, products: Iterable[str]) -> bool:
    if os.path.islink(path):
        return scratch in os.readlink(path)
    made = (each for each in products if os.path.isfile(each) and os.path.getsize(each))
    return os.fsencode(scratch) in files.read(path) or any(filecmp.cmp(path, each) for each in made)
