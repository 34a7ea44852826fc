"""The steps of a build. Paths are as commands spell them: relative to the folder where ninja runs."""

import os

from msgspec import Struct

from buildpy.errors import Place, UserError
from buildpy.store.layout import Layout

LONG_COMMAND = 60_000  # bytes. The limit is 128 KiB, and compiler drivers add to what they pass on.


class Flags(Struct, eq=False):
    """One way to compile, shared by every source that is compiled so."""

    rule: str
    language: str
    args: list[str]
    digest: bytes
    editor_args: list[str]
    archs: int
    memory: int  # what one compile needs, with all its threads
    threads: int
    implicit: tuple[str, ...] = ()


class Compile(Struct, gc=False):
    flags: Flags
    source: str
    output: str
    after: tuple[str, ...] = ()  # must exist first; only the depfile says whether a change to them matters
    cost: float = 0  # a guess at its seconds, so that the longest start first


class Step(Struct, gc=False):
    rule: str
    outputs: list[str]
    inputs: list[str]
    args: list[str] | None = None
    after: tuple[str, ...] = ()
    title: str = ""


class Actions(Struct):
    compiles: dict[str, Compile] = {}  # by output
    steps: list[Step] = []
    tools: dict[str, list[str]] = {}  # the start of each rule's command
    goals: dict[str, list[str]] = {}  # what `ninja NAME` builds, for each built target
    products: dict[str, list[str]] = {}  # the files that each target is for, the main one first
    files: dict[str, bytes] = {}  # written by configure, at absolute paths
    of_target: dict[str, tuple[list[Compile], list[Step]]] = {}  # each built target's own
    owners: dict[str, tuple[str, Place]] = {}  # the target that makes each product

    def claim(self, path: str, name: str, at: Place) -> None:
        other, _ = self.owners.setdefault(path, (name, at))
        if other != name:
            raise UserError(f"'{name}' and '{other}' both write {path}", at, "change one's output_name or outputs")


class Paths:
    """Spells paths for commands. Those inside the project are relative, so two checkouts give the same commands."""

    def __init__(self, root: str, layout: Layout) -> None:
        self._root, self._out = root + "/", layout.out + "/"
        self._to_root, self.out = (_prefix(folder, layout.ninja_dir) for folder in (root, layout.out))
        self._ninja_dir = layout.ninja_dir + "/"
        self._layout = layout

    def __call__(self, path: str) -> str:
        if path.startswith(self._ninja_dir):
            return path[len(self._ninja_dir) :] or "."
        if path.startswith(self._root):
            return self._to_root + path[len(self._root) :]
        if path + "/" in (self._root, self._ninja_dir):
            return os.path.relpath(path, self._ninja_dir)
        return path[:]

    def state(self, name: str) -> str:
        return self(self._layout.state(name))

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
