"""Decides which static variables belong with an object's own kernels.

A variable is copied with a kernel only if it is tied to it: its value comes from the kernel, or it decides whether the
kernel is set up. It stays one for the program only if it has no such tie. Any other is reported, and a link that needs
both is refused. A second object, compiled without inlining, shows which functions could make a tie; their text shows
whether they do.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from buildpy.binaries import elf, static_use
from buildpy.binaries.demangle import all_readable
from buildpy.binaries.kernel_ties import LAUNCH, KernelTies, named_in_source, sets_up
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.binaries.static_use import LAUNCHED, Function, Use, words_in, written_in
from buildpy.gpu.arch import Arch

_LOCAL, _GUARD = "_ZZ", "_ZGV"  # how the names start of a function's static, and of the flag that it is initialized
# Not a program's own variables: the compiler's, the standard library's, torch's, and Thrust's, which name the archs.
_is_foreign = re.compile(r"_ZT|DW\.ref|_Z(GV)?Z*NK?(St|3c10|2at|5torch|8pybind11)|.*_SM_[0-9]").match
_asks_about_device = re.compile(r"[a-z]{2,4}(DeviceGet|GetDevice)").match
_POINTER_SIZE = 8


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def without_inlining(self) -> bytes: ...
    def preprocessed(self) -> str: ...


class _Verdict(Enum):
    SHARED = auto()
    OWN = auto()
    UNCLEAR = auto()


class _Variable(NamedTuple):
    symbol: str
    words: tuple[str, ...]  # its own name comes last, after that of its function or class
    is_of_template: bool
    size: int
    is_guarded: bool  # its first value is computed when the program runs
    users: frozenset[Part]


def copied_and_unclear(users: KernelUsers, source: Source, archs: Sequence[Arch]) -> tuple[set[Part], set[Part]]:
    """The variables to copy with the kernels, and those that can be neither copied nor shared."""
    doubtful = {name: part for part in _variables(users) for name in users.names([part]) if not _is_foreign(name)}
    if not doubtful:
        return set(), set()
    verdicts = _Judge(KernelTies(source.without_inlining(), users.registration, archs), source).verdicts()
    judged = [(verdicts.get(name.replace(_GUARD, "_Z", 1)), part) for name, part in doubtful.items()]
    copied = {part for verdict, part in judged if verdict is _Verdict.OWN}
    return copied, {part for verdict, part in judged if verdict is _Verdict.UNCLEAR} - copied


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
        (part, size), is_guarded = found[name], _GUARD + mangled in found
        yield _Variable(name, named_in_source(shown), "<" in shown, size, is_guarded, frozenset(users.users_of[part]))


class _Judge:
    def __init__(self, ties: KernelTies, source: Source) -> None:
        self._ties, self._source, file = ties, source, ties.users.file
        self._functions = {_plain(file.name_at(each.name)) for each in file.symbols if each.type == elf.FUNCTION}
        self._named = cache(lambda name: static_use.functions_named(self._text, name))
        self._kernels, self._uses = ties.words(ties.kernels), cache(self._read)

    def verdicts(self) -> dict[str, _Verdict]:
        """By symbol. A flag goes with the statics that it guards, so those of one function are judged twice."""
        variables = list(_described(self._ties.users))
        copied = defaultdict[tuple[str, ...], set[str]](set)
        for each in variables:
            if self._judge(each, None) is _Verdict.OWN:
                copied[each.words[:-1]].add(each.words[-1])
        return {each.symbol: self._judge(each, copied[each.words[:-1]] - {each.words[-1]}) for each in variables}

    def _judge(self, variable: _Variable, copied: Set[str] | None) -> _Verdict:
        ties, users = self._ties, variable.users
        is_handled = not users.isdisjoint(ties.handlers) or not users.isdisjoint(ties.receivers)
        if not variable.symbol.startswith(_LOCAL):
            is_tied = (variable.is_of_template and is_handled) or self._is_set_by(users, variable.words[-1], variable)
            is_tied = is_tied or (variable.is_guarded and self._starts_from_a_kernel(variable))
        elif is_handled or self._may_be_tied(users):
            found = {self._judge_use(variable, use, copied) for use in self._uses(variable)}
            return found.pop() if len(found) == 1 else _Verdict.UNCLEAR
        else:  # behind a function that returns it
            callers = {caller for user in users for caller in ties.users.users_of[user]}
            is_flag = variable.size <= _POINTER_SIZE and not variable.is_guarded and variable.is_of_template
            is_tied = is_flag and not callers.isdisjoint(ties.handlers)
            owner = "".join(variable.words[-2:-1])
            is_tied = is_tied or self._is_set_by(callers, owner, variable) or self._is_asked_by(callers, variable)
        return _Verdict.UNCLEAR if is_tied else _Verdict.SHARED

    def _may_be_tied(self, users: Set[Part]) -> bool:
        """Whether functions that take no kernel's address can tie a static to one all the same."""
        ties = self._ties
        if users & ties.pointing or users & ties.given_launchers:
            return True
        # A launch may fill a device variable, which each object has its own of.
        return bool(users & ties.users.leading and ties.device_variables)

    def _is_set_by(self, functions: Set[Part], name: str, variable: _Variable) -> bool:
        """Whether a function that is copied stores its kernel in a variable outside it, or that it has set one up."""
        ties = self._ties
        for part in filter(ties.is_inline, functions & (ties.handlers | ties.pointing)):
            reached = ties.reached({part})
            addresses = ties.words(reached & (ties.kernels | ties.pointed))
            addresses |= ties.words(reached & ties.pointing) if variable.size == _POINTER_SIZE else set()
            methods = ties.words(reached & (ties.handlers | ties.setting_up | ties.pointing | ties.given_launchers))
            for function, called, is_member in self._passed_on(self._named(ties.written_in(part)), name, methods):
                use = Use(function, called, self._kernels, LAUNCH)
                # A member that is set whatever it held, as by a registry or a setter, serves whoever set it last.
                stored = addresses | use.parameters if is_member and reached & ties.given_launchers else addresses
                may_store = variable.size >= _POINTER_SIZE and (not is_member or use.gated)
                if may_store and words_in(use.assigned) & use.with_derived(stored):
                    return True
                if words_in(use.gated) & use.with_derived(use.marks) and words_in(use.gated) & self._binding(
                    {part}, use
                ):
                    return True
        return False

    def _passed_on(self, functions: Set[Function], name: str, callees: Set[str]) -> set[tuple[Function, str, bool]]:
        """Some functions, and those that they give a variable to. Each has its name there, or that of a member."""
        found = new = {(each, name, False) for each in functions}
        seen, methods = set[str](), set[str]()
        while new or methods:
            calls = [call for it, called, _ in new for call in static_use.calls_with(it, called) if call[0] in callees]
            taken = {(it, static_use.reference_at(it, at), False) for callee, at in calls for it in self._named(callee)}
            methods = methods.union(*(static_use.methods_called_on(it, called) for it, called, _ in new)) & callees
            bodies = [it for method in methods - seen for it in self._named(method)]
            taken |= {(it, member, True) for it in bodies for member in static_use.members_changed_by(it)}
            seen, new = seen | methods, {each for each in taken if each[1]} - found
            found, methods = found | new, (words_in(it.body for it in bodies) & callees) - seen
        return found

    def _starts_from_a_kernel(self, variable: _Variable) -> bool:
        """Whether its first value, which only one object computes, comes from a kernel or sets one up."""
        ties, reached = self._ties, self._ties.reached(variable.users)
        words = ties.words(reached & (ties.kernels | ties.handlers | ties.pointing | ties.pointed))
        return bool(words and words & words_in(static_use.first_values(self._text, variable.words[-1])))

    def _is_asked_by(self, functions: Set[Part], variable: _Variable) -> bool:
        """Whether a copied function sets its kernel up only if a helper says that this is the first time."""
        ties, helper = self._ties, "".join(variable.words[-2:-1])
        for part in filter(ties.is_inline, functions & ties.handlers):
            for function in self._named(ties.written_in(part)):
                use = Use(function, helper, self._kernels, LAUNCH)
                binding = self._binding({part}, use)
                decides = words_in(use.branches_on_it) & binding and not words_in(use.arguments) & binding
                if decides and any(each.answers_once for each in self._uses(variable)):
                    return True
        return False

    def _read(self, variable: _Variable) -> list[Use]:
        *owners, name = variable.words
        for owner in reversed(owners):
            if found := [each for each in self._named(owner) if static_use.declaration_in(each, name)]:
                return [Use(each, name, self._kernels, LAUNCH) for each in found]
        return []

    def _judge_use(self, variable: _Variable, use: Use, copied: Set[str] | None) -> _Verdict:
        """`copied` names the other statics of its function that go with the kernel, once those are known."""
        ties, users, size = self._ties, variable.users, variable.size
        is_handled, is_received = bool(users & ties.handlers), bool(users & ties.receivers)
        is_object = use.is_object or (size > _POINTER_SIZE and not use.is_array)
        is_object |= variable.is_guarded and size > 1 and not use.has_value
        # A helper that is given many kernels keeps them apart in a table.
        is_helper = is_received and not users & ties.users.leading
        if use.is_lock or (is_object and is_helper and not users & (ties.given_launchers - ties.setting_up)):
            return _Verdict.SHARED
        may_point = size >= _POINTER_SIZE and not use.is_number
        values, gated, binding = words_in(use.values), words_in(use.gated), self._binding(users, use)
        points = may_point and bool(values & self._pointers(users, use))
        is_computed = points or bool(values & (binding | use.with_derived(copied or set())))
        guards = bool(gated & binding or written_in(" ; ".join(use.gated)) & (copied or set()))
        fills = self._fills(users, use)
        if use.evolves and not points:  # the program's own state, unless a caller may set a kernel up by it
            only_launches = not users & ties.setting_up and users & ties.launching
            is_free = not guards and fills is False and (only_launches or not (is_handled or is_received))
            return _Verdict.SHARED if is_free else _Verdict.UNCLEAR
        # A function that is always inlined may be a singleton's.
        is_inlined = self._functions.isdisjoint(_possible_owners(variable.symbol))
        if is_inlined and (is_handled or is_received):
            return _Verdict.UNCLEAR
        if not (is_computed or guards or fills):
            is_certain = use.is_closed or not (is_helper or self._hides(variable, use, may_point))
            return _Verdict.SHARED if is_certain and fills is False else _Verdict.UNCLEAR
        # Memory, a stream or an object may be the program's besides; and so may what a flag guards.
        is_plain = not (is_object or use.allocates or is_inlined)
        if not points:
            is_plain &= not (is_computed and use.is_always_assigned) and (is_computed or not may_point)
            is_plain &= not use.is_data_pointer or any(map(sets_up, values))
        is_plain &= copied is None or not self._guards_more(variable, use, copied)
        return _Verdict.OWN if is_plain else _Verdict.UNCLEAR

    def _binding(self, users: Set[Part], use: Use) -> set[str]:
        """The words by which code takes hold of a kernel or a device variable, or sets one up."""
        ties, reached = self._ties, self._ties.reached(users) - users
        found = ties.words(reached & (ties.handlers | ties.setting_up | ties.receivers | ties.users.registered))
        found |= {word for word in use.words if sets_up(word)}
        found |= use.parameters if users & ties.receivers else set()
        return found | (use.with_derived(found) - use.declared_within)

    def _pointers(self, users: Set[Part], use: Use) -> set[str]:
        """The words by which a value may get the address of a kernel, or of a function that leads to one."""
        ties, reached = self._ties, self._ties.reached(users) - users
        found = ties.words(reached & (ties.kernels | ties.pointed | ties.pointing))
        if users & ties.pointing and use.has_lambda:
            found |= ties.words(reached & ties.users.leading) | {LAUNCHED + each for each in self._kernels}
        return use.with_derived(found | (use.parameters if users & (ties.given_launchers | ties.receivers) else set()))

    def _fills(self, users: Set[Part], use: Use) -> bool | None:
        """Whether the kernels that are launched by it fill a device variable. None if that cannot be told."""
        ties, code = self._ties, [*use.values, *use.gated]
        if not self._writable:
            return False
        words = words_in(code)
        called = {part for part in (ties.reached(users) - users) & ties.users.leading if ties.words([part]) & words}
        kernels = ties.words(ties.reached(called) & ties.kernels)
        kernels |= {word.removeprefix(LAUNCHED) for word in words if word.startswith(LAUNCHED)}
        if not kernels:
            return None if any("<<<" in each for each in code) else False
        written = ({name for it in self._named(each) for name in written_in(it.body)} for each in kernels)
        return all(names & self._writable for names in written) or None

    def _hides(self, variable: _Variable, use: Use, may_point: bool) -> bool:
        """Whether its function can make a tie by a name that its text does not hold."""
        ties = self._ties
        parts = ties.handlers | ties.receivers | ties.kernels if variable.users & ties.handlers else set()
        parts |= ties.pointing | ties.pointed if may_point else set()
        parts |= ties.users.leading if self._writable else set()
        return bool(ties.words(ties.named_by(variable.users) & parts).difference(use.words, variable.words))

    def _guards_more(self, variable: _Variable, use: Use, copied: Set[str]) -> bool:
        """Whether the code that it guards sets a variable of the program. To ask about the device again is harmless."""
        written = written_in(" ; ".join(use.gated)) - copied - {use.name}
        if not any(map(static_use.allocates, words_in(use.gated))):
            written -= use.with_derived({word for word in use.words if _asks_about_device(word)})
        return bool(written and written & self._ties.variables_of(variable.users))

    @cached_property
    def _writable(self) -> set[str]:
        """The device variables that a kernel can write."""
        if not self._ties.device_variables:
            return set()
        constant = re.findall(r"\(\(constant\)\)([^;={]*)", self._text)
        return self._ties.device_variables - words_in(constant)

    @cached_property
    def _text(self) -> str:
        return self._source.preprocessed()


def _plain(name: str) -> str:
    """A function's name without the suffix of a clone. All forms of a constructor or destructor become one."""
    return re.sub(r"([CD])[0-5](?=[EI])", r"\1", name.partition(".")[0])


def _possible_owners(static: str) -> list[str]:
    """A static's name is _ZZ, the name of its function without _Z, an E and its own."""
    name = _plain(static)
    encodings = [name[len(_LOCAL) : found.start()] for found in re.finditer(r"E(?=[0-9])", name)]
    return [each for encoding in encodings for each in (f"_Z{encoding}", encoding.lstrip("0123456789"))]
