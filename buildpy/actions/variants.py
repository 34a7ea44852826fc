"""Finds the GPU sources that a project compiles in several ways for the same archs, and numbers those variants."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from buildpy.builddir.paths import Paths
from buildpy.errors import Place
from buildpy.gpu.arch import Arch
from buildpy.graph.actions import Compile
from buildpy.plan.model import Target
from buildpy.recipe.keys import FileKeys
from buildpy.toolchains.languages import CXX

_Compiled = tuple[object, tuple[Arch, ...]]  # a source, and its archs


def linked(target: Target) -> list[Target]:
    return [dep for dep in target.deps if dep.kind.is_linked_by_users]


class Variants:
    def __init__(self, built: Sequence[Target], installed: Iterable[Target], paths: Paths) -> None:
        """`installed` may all be in a user's link."""
        self._built, self._paths, self._identity = built, paths, cache(_identity)
        self._stubs = {self._identity(path): entry for path, entry in _stubs(built).items()}
        self.repeated = self.repeated_among(built)
        self.links = self._links() if self.repeated else {}  # the targets whose links hold one source twice
        # Where variants meet, the other sources go with none of them.
        self._first = int(bool(self.links or (self.repeated and self._differ(installed))))
        self._numbers = defaultdict[tuple[Arch, ...], dict[tuple[str, ...], int]](dict)  # by archs and flags
        self.of: dict[str, int] = {}  # by object

    def _source(self, path: str) -> object:
        return self._stubs.get(identity := self._identity(path), identity)

    def repeated_among(self, targets: Iterable[Target]) -> set[_Compiled]:
        files = [file for each in targets for file in each.files if file.archs]
        known = [self._source(file.path) for file in files]
        if len(set(known)) == len(files):  # as it mostly is; hashing the archs takes longer
            return set()
        counts = Counter(zip(known, (file.archs for file in files), strict=True))
        return {key for key, count in counts.items() if count > 1}

    def _differ(self, targets: Iterable[Target]) -> bool:
        """Whether they compile a GPU source with two sets of keys. A static and a shared twin mostly have one."""
        first: dict[_Compiled, FileKeys] = {}
        files = (file for each in targets for file in each.files if file.archs)
        return any(first.setdefault((self._source(it.path), it.archs), it.keys) != it.keys for it in files)

    def _links(self) -> dict[Target, None]:
        counts = Counter(self._source(file.path) for each in self._built for file in each.files if file.archs)
        held: dict[Target, frozenset[Target]] = {}  # of the targets in its link, those that may be to blame
        for target in self._built:
            own = [target] if any(counts[self._source(it.path)] > 1 for it in target.files if it.archs) else []
            held[target] = frozenset(own).union(*map(held.__getitem__, linked(target)))
        among = cache(self.repeated_among)
        return {it: None for it, each in held.items() if (it.kind.is_binary or it.kind.is_library) and among(each)}

    @cached_property
    def _repeated_on_host(self) -> set[object]:
        files = (file for each in self._built for file in each.files if file.language == CXX.name)
        return {source for source, count in Counter(self._identity(it.path) for it in files).items() if count > 1}

    def number(self, compiles: Sequence[Compile]) -> set[int]:
        """Takes a target's compiles, and returns their variants.

        Each set of flags with which a repeated source is compiled is a variant. The target's other GPU sources go with
        those. So do its repeated C++ sources, which have the same macros and may choose the kernels.
        """
        for_gpu, own = [each for each in compiles if each.flags.archs], {}
        for made in for_gpu:
            if any((self._source(each), made.flags.archs) in self.repeated for each in self._sources(made)):
                numbers = self._numbers[made.flags.archs]
                own[made.flags.archs] = numbers.setdefault(tuple(made.flags.args), self._first + len(numbers))
        found = set()
        for made in for_gpu:
            number = self._numbers[made.flags.archs].get(tuple(made.flags.args), own.get(made.flags.archs, 0))
            found.add(self.of.setdefault(made.output.path, number))
        for made in compiles if any(found) else ():
            if not self._repeated_on_host.isdisjoint(map(self._identity, self._sources(made))):
                self.of.setdefault(made.output.path, max(found))
        return found

    def _sources(self, made: Compile) -> Iterable[str]:
        return map(self._paths.absolute, made.members or [made.source])


def _identity(path: str) -> object:
    """The same for all paths that lead to one file. That takes one call, where realpath takes one for each folder."""
    try:
        found = os.stat(path)
    except OSError:  # a command will make it
        return path
    return found.st_dev, found.st_ino


def _stubs(built: Sequence[Target]) -> dict[str, Place]:
    """A matrix may give each library its own file, which includes the same header. One of each counts as one source.

    That holds only where their macros may differ. Each is listed with the recipe's entry.
    """
    firsts = defaultdict[Place, dict[str, object]](dict)
    for target in (each for each in built if each.kind.is_library and each.keys.matrix):
        if file := next((each for each in target.files if each.archs), None):
            keys, made = file.keys, [each for each in target.deps if each.kind.generates]
            flags = (keys.defines, keys.flags_for(file.language), keys.host_flags)
            firsts[target.at][file.path] = (flags, keys.include_dirs, keys.force_includes, made)
    unlike = (entry for entry, own in firsts.items() if any(a != b for a, b in pairwise(own.values())))
    return {path: entry for entry in unlike for path in firsts[entry]}
