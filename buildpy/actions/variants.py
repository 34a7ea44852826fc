"""Finds the sources that a project compiles in several ways for one program, and numbers those variants."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import cache, cached_property
from itertools import pairwise
from operator import attrgetter
from zlib import crc32

from buildpy.actions.usage import Usages
from buildpy.builddir.paths import Paths
from buildpy.errors import Place
from buildpy.gpu.arch import Arch
from buildpy.graph.actions import Compile
from buildpy.plan.model import File, Target
from buildpy.toolchains.languages import CXX

_read_by_headers = attrgetter("defines", "host_flags", "include_dirs", "system_include_dirs", "force_includes")


def linked(target: Target) -> list[Target]:
    return [dep for dep in target.deps if dep.kind.is_linked_by_users]


class Variants:
    def __init__(self, built: Sequence[Target], installed: Iterable[Target], paths: Paths) -> None:
        """`installed` may all be in a user's link."""
        self._built, self._paths, self._identity, self._usages = built, paths, cache(_identity), Usages(paths)
        self._matrices = self._unlike_libraries()
        # A matrix may give each library its own file, which includes the same header. One of each counts as one source.
        firsts = ((_first_for_gpu(library), name) for library, name in self._matrices.items())
        self._stubs = {self._identity(file.path): name for file, name in firsts if file}
        self.repeated = self.repeated_among(built)
        self.links = self._links() if self.repeated else {}  # the targets whose links hold one source twice
        # Where variants meet, the other sources go with none of them.
        self._first = int(bool(self.links or (self.repeated and self._differ(installed))))
        self._numbers = defaultdict[tuple[Arch, ...], dict[tuple[str, ...], int]](dict)  # by archs and flags
        self.macros: dict[tuple[tuple[Arch, ...], int], str] = {}  # a digest of each variant's
        self.of: dict[str, int] = {}  # by object
        self.matrix_of: dict[str, str] = {}  # likewise, if only one variant compiles its source

    def _source(self, path: str) -> object:
        return self._stubs.get(identity := self._identity(path), identity)

    def _settings(self, target: Target, file: File) -> object:
        """All that can give a header another meaning."""
        both = (file.keys, self._usages.of(target).keys)
        return [(_read_by_headers(each), each.flags_for(file.language)) for each in both]

    def _unlike_libraries(self) -> dict[Target, str]:
        """The libraries of each matrix whose macros may differ. Each comes with the name of the first."""
        entries = defaultdict[Place, list[tuple[Target, File]]](list)
        for target in (each for each in self._built if each.kind.is_library and each.keys.matrix and each.files):
            entries[target.at].append((target, _first_for_gpu(target) or target.files[0]))
        unlike = (
            own for own in entries.values() if any(a != b for a, b in pairwise(self._settings(*it) for it in own))
        )
        return {library: own[0][0].name for own in unlike for library, _ in own}

    def repeated_among(self, targets: Iterable[Target]) -> set[object]:
        """The GPU sources that they compile more than once."""
        return _repeated(self._source(file.path) for each in targets for file in each.files if file.archs)

    def _differ(self, targets: Iterable[Target]) -> bool:
        """Whether they compile a GPU source in two ways. A static and a shared twin mostly have one."""
        ways = (
            (self._source(file.path), (file.archs, self._settings(target, file), file.keys))
            for target in targets
            for file in target.files
            if file.archs
        )
        first: dict[object, object] = {}
        return any(first.setdefault(source, way) != way for source, way in ways)

    def _links(self) -> dict[Target, None]:
        held: dict[Target, frozenset[Target]] = {}  # of the targets in its link, those that may be to blame
        for target in self._built:
            own = [target] if any(self._source(it.path) in self.repeated for it in target.files if it.archs) else []
            held[target] = frozenset(own).union(*map(held.__getitem__, linked(target)))
        among = cache(self.repeated_among)
        return {it: None for it, each in held.items() if (it.kind.is_binary or it.kind.is_library) and among(each)}

    @cached_property
    def _repeated_files(self) -> set[object]:
        files = (file for each in self._built for file in each.files if file.archs or file.language == CXX.name)
        return _repeated(self._identity(each.path) for each in files)

    def number(self, target: Target, compiles: Sequence[Compile], linked: Set[int]) -> set[int]:
        """Takes a target's compiles and the variants that it links, and returns its own.

        Each set of flags with which a repeated source is compiled is a variant. The target's other GPU sources go with
        those. Its C++ sources may choose the kernels, also those of the variants that a matrix links.
        """
        for_gpu, own = [each for each in compiles if each.flags.archs], {}
        for made in for_gpu:
            if not self.repeated.isdisjoint(map(self._source, self._sources(made))):
                own[made.flags.archs] = self._number(made, self._first)
        found = set()
        for made in for_gpu:
            number = self._numbers[made.flags.archs].get(tuple(made.flags.args), own.get(made.flags.archs, 0))
            found.add(self.of.setdefault(made.output.path, number))
        matrix = self._matrices.get(target, "")
        on_host = {file.path for file in target.files if file.language == CXX.name}
        for made in compiles if any(found) or (matrix and any(linked)) else ():
            is_repeated = not self._repeated_files.isdisjoint(map(self._identity, self._sources(made)))
            if (matrix or is_repeated) and not on_host.isdisjoint(self._sources(made)):
                self.of.setdefault(made.output.path, self._number(made, 1))
            if matrix and not is_repeated:
                self.matrix_of[made.output.path] = matrix
        return found

    def _number(self, made: Compile, first: int) -> int:
        numbers = self._numbers[made.flags.archs]
        number = numbers.setdefault(tuple(made.flags.args), first + len(numbers))
        if (made.flags.archs, number) not in self.macros:
            defines = "\0".join(each for each in made.flags.args if each.startswith("-D"))
            self.macros[made.flags.archs, number] = str(crc32(os.fsencode(defines)))
        return number

    def _sources(self, made: Compile) -> Iterable[str]:
        return map(self._paths.absolute, made.members or [made.source])


def _repeated(sources: Iterable[object]) -> set[object]:
    return {source for source, count in Counter(sources).items() if count > 1}


def _first_for_gpu(target: Target) -> File | None:
    return next((each for each in target.files if each.archs), None)


def _identity(path: str) -> object:
    """The same for all paths that lead to one file. That takes one call, where realpath takes one for each folder."""
    try:
        found = os.stat(path)
    except OSError:  # a command will make it
        return path
    return found.st_dev, found.st_ino
