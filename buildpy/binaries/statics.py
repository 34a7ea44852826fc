"""Decides which static variables belong with an object's own kernels.

A variable stays one for the program only if no function uses it to remember something of a kernel. It is copied with
the kernel only if it holds nothing else. Any other is reported, and a link that needs both is refused. A second object,
compiled without inlining, shows which functions lead both to the variable and to a kernel; their text shows the rest.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from buildpy.binaries.demangle import all_readable
from buildpy.binaries.expressions import Change
from buildpy.binaries.flow import Node
from buildpy.binaries.function_text import Function, is_static
from buildpy.binaries.kernel_ties import KernelTies, Reach, named_in_source
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.memory_of_kernels import Memory, Subject
from buildpy.binaries.plain_statics import Stored, is_plain
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.binaries.source_text import SourceText
from buildpy.gpu.arch import Arch

ANY_KERNEL = ""
_LOCAL, _GUARD = "_ZZ", "_ZGV"  # how the names start of a function's static, and of the flag that it is initialized
# Not a program's own variables: the compiler's, the standard library's, torch's, and Thrust's, which name the archs.
_is_foreign = re.compile(r"_ZT|DW\.ref|_Z(GV)?Z*NK?(St|3c10|2at|5torch|8pybind11)|.*_SM_[0-9]").match


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def without_inlining(self) -> bytes: ...
    def preprocessed(self) -> tuple[list[str], list[str]]:
        """The text of each pass, and the toolkit's folders."""


class _Verdict(NamedTuple):
    is_copied: bool = False
    unclear_for: frozenset[str] = frozenset()  # the kernels that no other object may have too


class _Variable(NamedTuple):
    symbol: str
    words: tuple[str, ...]  # its own name comes last, after that of its function or class
    stored: Stored
    part: Part


def copied_and_unclear(
    users: KernelUsers, source: Source, archs: Sequence[Arch]
) -> tuple[set[Part], dict[Part, frozenset[str]]]:
    """The variables to copy with the kernels; and those that can be neither copied nor shared, with their kernels."""
    doubtful = {name: part for part in _variables(users) for name in users.names([part]) if not _is_foreign(name)}
    if not doubtful:
        return set(), {}
    ties = KernelTies(source.without_inlining(), users.registration, archs)
    judge = _Judge(ties, source)
    verdicts = {each.symbol: judge.verdict(each) for each in _described(ties.users)}
    judged = [(verdicts.get(name.replace(_GUARD, "_Z", 1), _Verdict()), part) for name, part in doubtful.items()]
    copied = {part for verdict, part in judged if verdict.is_copied}
    return copied, {part: verdict.unclear_for for verdict, part in judged if verdict.unclear_for}


def _variables(users: KernelUsers) -> set[Part]:
    """The variables that other objects may define too, and that code on the way to a kernel can reach."""
    used = closure(users.leading, lambda part: users.references.uses.get(part, ()))
    return {part for part in used - users.registered if part[1] == WHOLE and users.is_writable(part)}


def _described(users: KernelUsers) -> Iterator[_Variable]:
    symbols = ((part, each) for part in _variables(users) for each in users.named[part].values())
    found = {users.file.name_at(each.name): (part, each.size) for part, each in symbols}
    names = [name for name in found if not name.startswith(_GUARD) and not _is_foreign(name)]
    for name, shown in zip(names, all_readable(names), strict=True):
        mangled = name[2:] if name.startswith("_Z") else f"{len(name)}{name}"  # a global's own symbol is its plain name
        part, size = found[name]
        yield _Variable(name, named_in_source(shown), Stored(size, _GUARD + mangled in found), part)


class _Judge:
    def __init__(self, ties: KernelTies, source: Source) -> None:
        self._ties, self._source = ties, source
        self._read = cache(self._ties_in)  # a template's instances have one text

    def verdict(self, variable: _Variable) -> _Verdict:
        ties, refused = self._ties, _Verdict(unclear_for=frozenset([ANY_KERNEL]))
        is_local = variable.symbol.startswith(_LOCAL)
        if not is_local and self._starts_from_a_kernel(variable):
            return refused
        if not (roots := ties.meeting(variable.part, may_fill=lambda: bool(self._writable))):
            return _Verdict()
        if not (owners := self._owners(variable)) and is_local:
            return refused
        subject = Subject(variable.words[-1], owners, variable.part in ties.users.leading)
        kernels, plain = set[str](), dict[Node, bool]()
        for root in roots:
            reach = ties.reach(root, variable.part, may_fill=bool(self._writable))
            is_inline = ties.is_inline(root)
            is_tied, in_owners = self._read(subject, ties.written_in(root), reach, is_inline, variable.stored)
            plain |= {node: is_it and plain.get(node, True) for node, is_it in in_owners.items()}
            kernels |= ({ANY_KERNEL} if is_inline else ties.kernels_of(root)) if is_tied else set()
        if plain:  # overloads may each have a static of that name, and the object does not say whose this one is
            return _Verdict(is_copied=True) if len(plain) == len(owners) and all(plain.values()) else refused
        return refused if ANY_KERNEL in kernels else _Verdict(unclear_for=frozenset(kernels))

    def _ties_in(
        self, subject: Subject, root: str, reach: Reach, is_inline: bool, stored: Stored
    ) -> tuple[bool, dict[Node, bool]]:
        """Whether a function may tie a variable to a kernel; and if its own function does, whether it is plain."""
        memory = Memory(subject, root, reach, self._named)
        tied = {place.function for place in memory.ties(with_stores=is_inline)}
        plain = {}
        for owner in tied.intersection(subject.owners):
            alone = (
                memory
                if len(subject.owners) == 1
                else Memory(subject._replace(owners=(owner,)), root, reach, self._named)
            )
            node = Node(subject.name, owner)
            plain[node] = is_plain(alone, node, stored, lambda names: self._fills(names, reach))
        return bool(tied) or (is_inline and not memory.has_text), plain

    def _named(self, name: str) -> list[Function]:
        """Those that were compiled, if the object's lines tell."""
        found = self._text.functions(name)
        return [each for each in found if each.has_code] or [each for each in found if not each.is_always_inlined]

    def _owners(self, variable: _Variable) -> tuple[Function, ...]:
        *scopes, name = variable.words
        for scope in reversed(scopes) if variable.symbol.startswith(_LOCAL) else ():
            if found := tuple(it for it in self._named(scope) if name in it.body and is_static(it.types.get(name, ""))):
                return found
        return ()

    def _starts_from_a_kernel(self, variable: _Variable) -> bool:
        """Whether its first value, which only one object computes, comes from a kernel or sets one up."""
        ties = self._ties
        reached = ties.reached(set(ties.users.users_of[variable.part])) if variable.stored.is_guarded else set()
        words = ties.words(reached & (ties.kernels | ties.handlers | ties.pointing | ties.pointed))
        values = " ".join(self._text.first_values(variable.words[-1])) if words else ""
        return not words.isdisjoint(re.findall(r"\w+", values))

    def _fills(self, names: set[str], reach: Reach) -> bool:
        """Whether the kernels that some code launches, by itself or by its calls, all write a device variable."""
        kernels = [each for name in names & reach.kernels for each in self._text.functions(name)]
        changed = (
            {it.names[0] for step in each.steps for it in step.accesses if it.change is not Change.NONE}
            for each in kernels
        )
        return bool(kernels) and all(each & self._writable for each in changed)

    @cached_property
    def _writable(self) -> set[str]:
        """The device variables that a kernel can write."""
        if not self._ties.device_variables:
            return set()
        constant = " ".join(re.findall(r"\(\(constant\)\)([^;={]*)", self._text.text))
        return self._ties.device_variables.difference(re.findall(r"\w+", constant))

    @cached_property
    def _text(self) -> SourceText:
        return SourceText(*self._source.preprocessed(), self._ties.data)
