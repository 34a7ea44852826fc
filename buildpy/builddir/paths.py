"""Spells paths for commands."""

import os

from buildpy.builddir.layout import STATE, Layout


class Paths:
    """A path inside the project is spelled relative to ninja's folder, so that two checkouts give the same commands."""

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
        """A bare name would be looked for on the PATH."""
        spelled = self(path)
        return spelled if "/" in spelled else f"./{spelled}"

    def absolute(self, spelled: str) -> str:
        return os.path.normpath(os.path.join(self._ninja_dir, spelled))

    def below(self, path: str) -> str:
        """A relative path that stands for a source below obj/."""
        for folder in (self._out, self._root):
            if path.startswith(folder):
                return path[len(folder) :]
        return "_external/" + path.rpartition("/")[2]


def _prefix(folder: str, start: str) -> str:
    return "" if folder == start else os.path.relpath(folder, start) + "/"
