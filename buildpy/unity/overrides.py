"""Finds the sources that must leave their batch, as a link treats their symbols otherwise in objects of their own.

A linker takes from an archive only the objects that it needs. So it lets a mock or a shared library stand in for one,
and leaves a weak reference empty; but of a batch it would take every source, with all that they call, export and have
copies of. And --wrap misses calls within one object, as does a mock of a shared library's function once the compiler
has inlined it.
"""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set

from buildpy.binaries import dynamic_section, loader
from buildpy.binaries.demangle import all_readable, base_name, readable
from buildpy.builddir import files, owned
from buildpy.builddir.batches import Linked
from buildpy.toolchains.host import link_flags

_SYMBOL = re.compile(r"^(.*): (\S+) ([A-Zwv]) ", re.M)
_OF_EVERY_LINK = ("libc.so.6", "libm.so.6", "libstdc++.so.6")
# The compiler, the linker or the program that loads a module brings these.
_IS_IMPLICIT = re.compile(r"_(?!Z)|Py|G?OMP_|omp_|(at_quick_|at)exit$|pthread_atfork$").match


class _Symbols:
    """Those of a link's objects, by their names without a folder, as one object may be in two archives."""

    def __init__(self, inputs: Iterable[str]) -> None:
        objects = "".join(f'"{each}"\n' for each in inputs if each.endswith((".o", ".a")))
        command = ["nm", "--portability", "--print-file-name", "--extern-only"]
        with owned.scratch() as work:
            files.write(f"{work}/inputs", os.fsencode(objects))
            printed = subprocess.run([*command, f"@{work}/inputs"], capture_output=True, errors="replace").stdout
        self.holders = defaultdict[str, set[str]](set)  # the objects that define each, or refer to it weakly
        self.strong, self.needed = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        self.inline = defaultdict[str, list[str]](list)  # the functions of which a link keeps the first
        self.given: set[str] = set()  # the objects that are in no archive
        for place, symbol, kind in _SYMBOL.findall(printed):
            member = re.split(r"[\[/]", place.removesuffix("]"))[-1]
            self.given.update(() if place.endswith("]") else (member,))
            if kind == "U":
                self.needed[member].append(symbol)
            else:
                self.holders[symbol].add(member)
                self.strong[member] += [symbol] if kind not in "WVCwv" else []
                self.inline[member] += [symbol] if kind == "W" else []

    def taken(self, starts: Iterable[str], ends: Container[str]) -> set[str]:
        """The objects that some others bring into the link. What the `ends` need is not followed."""
        found = set(starts)
        todo = list(found)
        while todo:
            if (member := todo.pop()) not in ends:
                new = {it for symbol in self.needed[member] for it in self.holders.get(symbol, ())} - found
                found |= new
                todo += new
        return found


def _found_by_name(words: Sequence[str]) -> Iterator[str]:
    """The libraries that the link finds by -l, and those that it has unasked."""
    implicit = list(filter(None, map(loader.of_the_system, _OF_EVERY_LINK)))
    folders = [*os.environ.get("LIBRARY_PATH", "").split(":"), *map(os.path.dirname, implicit[:1])]
    for candidates in link_flags.named_libraries(words, [*filter(None, folders), *link_flags.USUAL_FOLDERS]):
        for path in [*filter(os.path.isfile, candidates)][:1]:
            yield from loader.behind_script(path)
    yield from implicit


def overridden(
    linked: Linked, acts: Callable[[str], bool], differ: Callable[[str, Set[str]], bool]
) -> Iterator[tuple[list[str], str]]:
    """For each batch, the sources that must be compiled alone, and the symbol that shows it.

    `acts` says whether an object, by its name, may change the program merely by being in it. `differ` says whether
    some objects' copies of an inline function may do different things.
    """
    inputs = [*linked.inputs, *_found_by_name(linked.words)]
    shared = [each for each in inputs if re.search(r"\.so(\.|$)", each)]
    elsewhere = {each.name for path in shared for each in dynamic_section.symbols(path) if each.is_defined}
    symbols = _Symbols(dict.fromkeys(inputs))

    def missing(member: str) -> list[str]:
        """What nothing defines does no harm in an object that the link leaves out."""
        needed = symbols.needed[member]
        return [it for it in needed if it not in symbols.holders and it not in elsewhere and not _IS_IMPLICIT(it)]

    roots = {*symbols.given, *linked.whole, *symbols.holders.get("main", ())}
    possible, certain = symbols.taken(roots, ()), symbols.taken(() if linked.is_open else roots, linked.batches)
    doubtful = {each for each in possible.difference(certain, linked.batches) if acts(each) or missing(each)}
    asked = {each for member in possible for each in symbols.needed[member]}
    for member, sources in (linked.batches | linked.whole).items():
        found = [each for each in symbols.strong[member] if each in linked.wrapped]
        if member in linked.batches:
            found += [each for each in symbols.strong[member] if len(symbols.holders[each]) > 1 or each in elsewhere]
            found += missing(member) if member in possible else ()
            for each in symbols.inline[member] if member in possible else ():
                rivals = symbols.holders[each]
                if rivals.isdisjoint(symbols.given) and len(rivals) > 1 and differ(each, rivals):
                    found.append(each)
        if doubtful and member in linked.batches and member in possible:
            called = ((each, symbols.holders.get(each, ())) for each in symbols.needed[member])
            found += [each for each, its in called if not doubtful.isdisjoint(symbols.taken(its, linked.batches))]
        if found:
            yield _naming(sources, found)
        elif linked.exports and member in linked.batches and member in possible:
            yield from _unasked(sources, symbols.strong[member], symbols.inline[member], asked)
    if linked.shared:
        in_libraries, mocks = _Symbols(linked.shared), {each for it in possible for each in symbols.strong[it]}
        for path, sources in linked.shared.items():
            member = os.path.basename(path)  # an object library may be in the program too
            if found := [it for it in in_libraries.strong[member] if it in mocks and symbols.holders[it] != {member}]:
                yield _naming(sources, found)


def _unasked(
    sources: list[str], strong: list[str], inline: list[str], asked: set[str]
) -> Iterator[tuple[list[str], str]]:
    """The sources that may define only what nothing asks for. One that alone names a wanted symbol is in any link."""
    wanted = _sources_of(sources, [each for each in (*strong, *inline) if each in asked])
    taken = {found[0] for found in wanted.values() if len(found) == 1}
    for symbol, found in _sources_of(sources, [each for each in strong if each not in asked]).items():
        if left_out := [each for each in found if each not in taken]:
            taken.update(left_out)
            yield left_out, readable(symbol)


def _sources_of(sources: list[str], symbols: list[str]) -> dict[str, list[str]]:
    """For each symbol, the sources that have its name as a word."""
    words = {each: set(re.findall(r"\w+", os.fsdecode(files.read(each)))) for each in sources}
    names = zip(symbols, map(base_name, all_readable(symbols)), strict=True)
    return {symbol: [each for each in sources if name in words[each]] for symbol, name in names}


def _naming(sources: list[str], symbols: list[str]) -> tuple[list[str], str]:
    named = list(dict.fromkeys(each for found in _sources_of(sources, symbols[:20]).values() for each in found))
    return named or sources, readable(symbols[0])
