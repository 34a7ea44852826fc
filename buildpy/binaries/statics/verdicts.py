"""Decides which static variables belong with an object's own kernels.

A variable stays one for the program only if no function uses it to remember something of a kernel. It is copied with
the kernel only if it holds nothing else. Any other is reported, and a link that needs both is refused. A second object,
compiled without inlining, shows which functions lead both to the variable and to a kernel; their text shows the rest.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Protocol
from zlib import crc32

from buildpy.binaries.demangle import all_readable
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.binaries.statics.call_graph import GUARD, CallGraph, Reach, named_in_source
from buildpy.binaries.statics.flow import Node
from buildpy.binaries.statics.plain import POINTER_SIZE, Stored, is_plain
from buildpy.binaries.statics.source_text import SourceText
from buildpy.binaries.statics.steps import Function, is_constant, is_static
from buildpy.binaries.statics.ties import Subject, follow
from buildpy.binaries.statics.unseen_ties import may_be_tied
from buildpy.gpu.arch import Arch

_ANY_KERNEL = ""
_LOCAL = "_ZZ"  # how the name of a function's static starts
# The compiler's, the standard library's, and those of libraries that name the archs in their own symbols.
_is_foreign = re.compile(r"_ZT|DW\.ref|_Z(GV)?Z*NK?(St|(6thrust|3cub)\d+(THRUST|CUB)_)").match
_OF_TORCH = re.compile(r"_Z(?:GV)?Z*NK?\d(c10|at|torch|pybind11)\d").match  # a project may write in these too


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def without_inlining(self) -> bytes: ...
    def preprocessed(self) -> tuple[list[str], list[str]]:
        """The text of each pass, and the toolkit's folders."""


class _Verdict(NamedTuple):
    is_copied: bool = False
    unclear_for: frozenset[str] = frozenset()  # digests of the kernels that no other object may have too


class _Variable(NamedTuple):
    symbol: str
    words: tuple[str, ...]  # its own name comes last, after that of its function or class
    stored: Stored
    part: Part
    guard: Part | None


def copied_and_unclear(
    users: KernelUsers, source: Source, archs: Sequence[Arch]
) -> tuple[set[Part], dict[Part, frozenset[str]]]:
    """The variables to copy with the kernels; and those that can be neither copied nor shared, with their kernels."""
    doubtful = {name: part for part in _variables(users) for name in users.names([part]) if not _is_foreign(name)}
    judge = _Judge(source, users.registration, archs)
    doubtful = {
        it: part for it, part in doubtful.items() if not (found := _OF_TORCH(it)) or found[1] in judge.text.namespaces
    }
    if not doubtful:
        return set(), {}
    symbols = {name: _guarded_by(name) for name in doubtful}  # an optimizer may leave only the guard
    wanted = set(symbols.values())
    verdicts = {each.symbol: judge.verdict(each) for each in _described(judge.graph.users) if each.symbol in wanted}
    judged = [(verdicts.get(symbols[name], _Verdict()), part) for name, part in doubtful.items()]
    copied = {part for verdict, part in judged if verdict.is_copied}
    return copied, {part: verdict.unclear_for for verdict, part in judged if verdict.unclear_for}


def _guarded_by(symbol: str) -> str:
    """The variable's symbol for that of its guard. A global's is its plain name."""
    found = re.fullmatch(rf"{GUARD}(\d+)(\w+)", symbol)
    return found[2] if found and int(found[1]) == len(found[2]) else symbol.replace(GUARD, "_Z", 1)


def _variables(users: KernelUsers) -> set[Part]:
    """The variables that other objects may define too, and that code on the way to a kernel can reach."""
    used = closure(users.leading, lambda part: users.references.uses.get(part, ()))
    return {part for part in used - users.registered if part[1] == WHOLE and users.is_writable(part)}


def _described(users: KernelUsers) -> Iterator[_Variable]:
    symbols = ((part, each) for part in _variables(users) for each in users.named[part].values())
    found = {users.file.name_at(each.name): (part, each.size) for part, each in symbols}
    names = [name for name in found if not name.startswith(GUARD) and not _is_foreign(name)]
    guards = {_guarded_by(name): part for name, (part, _) in found.items() if name.startswith(GUARD)}
    for name, shown in zip(names, all_readable(names), strict=True):
        (part, size), guard = found[name], guards.get(name)
        yield _Variable(name, named_in_source(shown), Stored(size, bool(guard)), part, guard)


class _Judge:
    def __init__(self, source: Source, registration: str, archs: Sequence[Arch]) -> None:
        self._source, self._registration, self._archs = source, registration, archs
        self._read = cache(self._ties_in)  # a template's instances have one text

    @cached_property
    def graph(self) -> CallGraph:
        return CallGraph(self._source.without_inlining(), self._registration, self._archs)

    @cached_property
    def text(self) -> SourceText:
        return SourceText(*self._source.preprocessed(), lambda: self.graph.data)

    def verdict(self, variable: _Variable) -> _Verdict:
        graph, refused = self.graph, _Verdict(unclear_for=frozenset([_ANY_KERNEL]))
        is_local = variable.symbol.startswith(_LOCAL)
        # Only one object computes a global's first value.
        if not is_local and variable.guard and graph.is_made_from_a_kernel(variable.part, variable.guard):
            return refused
        if not (roots := graph.meeting(variable.part, may_fill=lambda: bool(self._writable))):
            return _Verdict()
        if not (owners := self._owners(variable)) and is_local:
            return refused
        name = variable.words[-1]
        types = [each.types[name] for each in owners] or list(self.text.types_of(name))
        # A larger constant may point to what changes.
        is_fixed = bool(types) and variable.stored.size < POINTER_SIZE
        is_fixed &= all(is_constant(each) and not self.text.has_mutable_member(each) for each in types)
        subject = Subject(name, owners, variable.part in graph.users.leading, is_fixed)
        kernels, plain = set[str](), dict[Function, bool]()
        for root in roots:
            reach, is_inline = graph.reach(root, variable.part, may_fill=bool(self._writable)), graph.is_inline(root)
            is_tied, in_owners = self._read(subject, graph.written_in(root), reach, is_inline, variable.stored)
            plain |= {owner: is_it and plain.get(owner, True) for owner, is_it in in_owners.items()}
            kernels |= graph.copied_with(root) if is_tied else set()
        if plain:  # overloads may each have a static of that name, and the object does not say whose this one is
            return _Verdict(is_copied=True) if len(plain) == len(owners) and all(plain.values()) else refused
        # Objects with no kernel in common use it as they would in a plain link.
        return _Verdict(unclear_for=frozenset(f"{crc32(each.encode()):x}" for each in kernels))

    def _ties_in(
        self, subject: Subject, root: str, reach: Reach, is_inline: bool, stored: Stored
    ) -> tuple[bool, dict[Function, bool]]:
        """Whether a function may tie a variable to a kernel; and if its own function does, whether it is plain."""
        memory, plain = follow(subject, root, reach, self._named), {}
        tied = {place.function for place in memory.ties(with_stores=is_inline)}
        for owner in tied.intersection(subject.owners):
            alone = follow(subject._replace(owners=(owner,)), root, reach, self._named, into_gated=True)
            plain[owner] = is_plain(alone, Node(subject.name, owner), stored, self.text, self._writable)
        return bool(tied) or may_be_tied(memory) or (is_inline and root not in memory.functions), plain

    def _named(self, name: str) -> list[Function]:
        """Those that were compiled, if the object's lines tell."""
        found = self.text.functions(name)
        return [each for each in found if each.has_code] or [each for each in found if not each.is_always_inlined]

    def _owners(self, variable: _Variable) -> tuple[Function, ...]:
        *scopes, name = variable.words
        for scope in reversed(scopes) if variable.symbol.startswith(_LOCAL) else ():
            if found := tuple(it for it in self._named(scope) if name in it.body and is_static(it.types.get(name, ""))):
                return found
        return ()

    @cached_property
    def _writable(self) -> set[str]:
        return self.text.writable(self.graph.device_variables) if self.graph.device_variables else set()
