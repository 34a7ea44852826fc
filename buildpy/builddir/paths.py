"""Converts absolute paths into the form that commands use: relative to the folder where ninja runs, where possible."""

import os

from buildpy.builddir.layout import STATE, Layout


class Paths:
    """Call it with an absolute path.

    One inside the project becomes relative, so that two checkouts give the same commands.
    """

    def __init__(self, root: str, layout: Layout) -> None:
        self.root, self.layout = root, layout
        self.out = _prefix(layout.out, layout.ninja_dir)  # what the path of every output starts with
        self._to_root = _prefix(root, layout.ninja_dir)
        self._root, self._out, self._ninja_dir = root + "/", layout.out + "/", layout.ninja_dir + "/"

    def __call__(self, path: str) -> str:
        if path.startswith(self._ninja_dir):
            return path[len(self._ninja_dir) :] or "."
        if path.startswith(self._root):
            return self._to_root + path[len(self._root) :]
        if path + "/" in (self._root, self._ninja_dir):
            return os.path.relpath(path, self._ninja_dir)
        return str(path)

    def state(self, name: str) -> str:
        return f"{self.out}{STATE}/{name}"

    def program(self, path: str) -> str:
        """A program's path, always with a slash, as a bare name would be looked up in PATH."""
        spelled = self(path)
        return spelled if "/" in spelled else f"./{spelled}"

    def absolute(self, spelled: str) -> str:
        return os.path.normpath(os.path.join(self._ninja_dir, spelled))

    def below(self, path: str) -> str:
        """The path below obj/ for a source's object, without its ending."""
        for folder in (self._out, self._root):
            if path.startswith(folder):
                return path[len(folder) :]
        return "_external/" + path.rpartition("/")[2]


def _prefix(folder: str, start: str) -> str:
    return "" if folder == start else os.path.relpath(folder, start) + "/"
