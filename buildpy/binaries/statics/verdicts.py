"""Decides which static variables belong with an object's own kernels.

A variable stays one for the program only if no function uses it to remember something of a kernel. It is copied with
the kernel only if nothing else notices that. Any other is reported, and a link that needs both is refused. The
compiler's own lowered form of the source shows which is the case.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, Protocol
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from buildpy.binaries import elf
from buildpy.binaries.demangle import all_readable
from buildpy.binaries.device_code import machine_code
from buildpy.binaries.elf import Elf
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.statics import gimple, llvm
from buildpy.binaries.statics.code import Function
from buildpy.binaries.statics.copies import Copies
from buildpy.binaries.statics.digests import Digests
from buildpy.binaries.statics.first_values import FirstValues
from buildpy.binaries.statics.foreign_calls import has_effect
from buildpy.binaries.statics.gates import written
from buildpy.binaries.statics.helpers import Helpers
from buildpy.binaries.statics.library_names import is_foreign, is_of_runtime, is_of_stub
from buildpy.binaries.statics.marks import PASSED_IN, Read
from buildpy.binaries.statics.set_ups import SetUps
from buildpy.binaries.statics.symbols import Symbols, guarded_by, sets_a_kernel_up
from buildpy.binaries.statics.ties import Ties
from buildpy.binaries.statics.trace import NotFollowedError, Trace
from buildpy.builddir.mixed_archs import Static
from buildpy.gpu.arch import Arch

_OF_TORCH = re.compile(r"_Z(?:GV)?Z*NK?\d(c10|at|torch|pybind11)\d").match  # a project may write in these too
_is_header_of_torch = re.compile(r"/torch/include/|/include/pybind11/").search
_MAX_FRAMES = 20_000
_COUNTED_ON = "a launch that it keeps from the set-up may count on an earlier one"


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def lowered(self) -> tuple[bytes, str]:
        """Its object without inlining, and the compiler's text of the functions in that. Raises NotFollowedError."""

    def preprocessed(self) -> str: ...

    def joined(self, objects: Sequence[bytes]) -> bytes:
        """One object of some that `lowered` gave."""

    def __hash__(self) -> int: ...


Sources = Callable[[Elf], Sequence[Source]]  # those of an object
Images = Callable[[], Iterable[tuple[Arch, bytes]]]  # its machine code for the GPU


class Found(Struct):
    """As the fields of `Launchers`."""

    tied: dict[str, Static] = {}
    set_up: dict[str, list[str]] = {}
    helpers: dict[str, list[str]] = {}
    takers: dict[str, list[str]] = {}
    made_by: dict[str, str] = {}
    relied_on: set[str] = set()  # the kernels whose set-up another object's launches may count on
    relying: set[str] = set()


class Purpose(NamedTuple):
    """What an object is for."""

    archs: Sequence[Arch]
    is_variant: bool
    is_checked: bool  # it is in a mixed link, and not only installed


def judge(users: KernelUsers, shared: Collection[str], sources: Sources, use: Purpose) -> Found:
    """`shared` names the object's variables that others may use too."""
    whole, is_active = Found(), sets_a_kernel_up(users) or (use.is_checked and _may_hand_out(users))
    for source in sources(users.file) if is_active or not all(map(is_foreign, shared)) else ():
        is_judged = judged_in(source)
        doubtful = list(filter(is_judged, shared))
        found = _judge(users, doubtful, is_judged, source, use) if doubtful or is_active else Found()
        for name, new in found.tied.items():
            old = whole.tied.get(name, new)
            whole.tied[name] = Static(
                old.is_copied and new.is_copied,
                sorted({*old.kernels, *new.kernels}),
                old.why or new.why,
                is_only_read=old.is_only_read and new.is_only_read,
                repeats=sorted({*old.repeats, *new.repeats}),
            )
        whole.made_by |= found.made_by
        whole.relied_on |= found.relied_on
        whole.relying |= found.relying
        for lists, more in ((whole.set_up, found.set_up), (whole.helpers, found.helpers), (whole.takers, found.takers)):
            lists.update({name: sorted({*lists.get(name, ()), *each}) for name, each in more.items()})
    return whole


def _may_hand_out(users: KernelUsers) -> bool:
    """Whether it may give another source the address of a kernel or a launcher.

    A launch takes its kernel's address too. Where there is one, only the type of a function's parameter can tell.
    """
    file, references = users.file, users.references
    callers = {file.name_at(file.symbols[number].name): parts for number, parts in references.callers.items()}
    called = (name for name, parts in callers.items() if not parts.isdisjoint(users.leading))
    unknown = [it for it in called if has_effect(it) and not (is_foreign(it) or _OF_TORCH(it) or is_of_runtime(it))]
    if not unknown or any(re.search(r"void( const)?\*|\(\*\)", each) for each in all_readable(unknown)):
        return bool(unknown)
    stubs = {it for name, parts in callers.items() if is_of_stub(name) for it in parts}
    # What registers the kernels takes all their addresses, and only runs at the start.
    callers_of_kernels = users.reached_from({it for it in users.leading if users.named[it]})
    launchers = users.launchers() - users.registered
    return any(
        not launchers.isdisjoint(taken) or (part not in stubs and not users.registered.isdisjoint(taken))
        for part, taken in references.addresses.items()
        if part in callers_of_kernels
    )


def judged_in(source: Source) -> Callable[[str], bool]:
    """Whether a variable is the project's, or a library's that does not see to its kernels itself."""
    namespaces = cache(lambda: _namespaces(source.preprocessed()))
    return lambda name: not is_foreign(name) and (not (found := _OF_TORCH(name)) or found[1] in namespaces())


def _judge(
    users: KernelUsers, doubtful: list[str], is_judged: Callable[[str], bool], source: Source, use: Purpose
) -> Found:
    try:
        data, text = source.lowered()
        symbols = Symbols(data, users.registration, lambda: machine_code(users.file.data, use.archs), is_judged)
        if not (use.is_variant or symbols.may_bind()):
            return Found()
        found = follow(Trace(symbols, functions_in([text], symbols)), is_variant=use.is_variant)
    except NotFollowedError as error:
        return Found(dict.fromkeys(doubtful, Static(is_copied=False, kernels=[], why=str(error))))
    # An optimizer may leave only the guard. A function of another source stands for the memory that it returns.
    names = sorted([*doubtful, *{*users.file.needed(), PASSED_IN}.intersection(found.tied)])
    return replace(found, tied={it: found.tied[guarded_by(it)] for it in names if guarded_by(it) in found.tied})


def _namespaces(preprocessed: str) -> set[str]:
    """Those that a source opens outside torch's headers."""
    _, *parts = re.split(r'(?m)^# \d+ "(.*)".*', preprocessed)
    own = (code for path, code in zip(parts[::2], parts[1::2], strict=True) if not _is_header_of_torch(path))
    return set(re.findall(r"\bnamespace\s+(\w+)", "".join(own)))


def functions_in(texts: Sequence[str], symbols: Symbols) -> dict[str, Callable[[], Function]]:
    """Of two with one name, a link keeps the first."""
    sys.setrecursionlimit(_MAX_FRAMES)  # each call of the source takes a few, when it is followed
    read = (llvm.read(it) if it.startswith("; ModuleID") else gimple.read(it, symbols) for it in reversed(texts))
    return {name: function for each in read for name, function in each.items()}


def follow(trace: Trace, *, is_variant: bool = False) -> Found:
    ties = Ties(trace, is_variant=is_variant)
    helpers, digests = Helpers(ties, trace.roots), partial(_digests, trace.symbols)
    tied, set_ups = _tied(ties, helpers), SetUps(ties, trace.roots, set[str]().union(*helpers.taking.values()))
    deciding, taking = (
        {name: digests(it[name]) for name in sorted(it) if it[name]} for it in (helpers.deciding, helpers.taking)
    )
    shared = {it for each in tied.values() if not each.is_copied for it in each.kernels}
    return Found(
        tied=tied,
        set_up=set_ups.with_launchers(),
        helpers=deciding,
        takers=taking,
        made_by=_makers(
            ties, Digests(trace.symbols, trace.functions), {name for name, each in tied.items() if each.is_copied}
        )
        if is_variant
        else {},
        relied_on={it for it in set_ups.needed if it in set_ups.for_later or digests([it])[0] in shared},
        relying=set_ups.relying(),
    )


def _digests(symbols: Symbols, kernels: Iterable[str]) -> list[str]:
    """An unnamed namespace has another symbol in each source."""
    return sorted(f"{crc32(symbols.readable.get(each, each).encode()):x}" for each in kernels)


def _tied(ties: Ties, helpers: Helpers) -> dict[str, Static]:
    found, digests = Copies(ties), partial(_digests, ties.symbols)
    tied = {
        name: Static(False, digests(ties.kernels[name] | ties.alike(name)), why)
        for name, why in found.obstacles.items()
        if ties.kernels[name] and name not in ties.optional
    }
    tied |= {name: Static(True, digests(ties.kernels[name]), repeats=each) for name, each in found.repeated.items()}
    for name, kernels in ties.changed_elsewhere().items():
        tied[name] = Static(False, digests(kernels), _COUNTED_ON, is_only_read=True)
    if kernels := helpers.in_what_is_passed:
        tied[PASSED_IN] = Static(is_copied=False, kernels=digests(kernels))
    return tied


def _makers(ties: Ties, digests: Digests, copied: set[str]) -> dict[str, str]:
    """For each shared variable that is read and gets a value at run time, a digest of the code that gives it."""
    read = {each.cell.area.variable for each in ties.gates.everything if isinstance(each, Read)}
    changed = {each.area.variable for each in written(ties.gates.everything)}
    names = sorted(it for it in read - copied if it in changed or ties.symbols.has_guard(it))
    first_values = FirstValues(ties)
    return {name: digests.of_makers(name, first_values.of(name)) for name in names}


def of_what_variants_share(
    users: KernelUsers, copied: Collection[str], sources: Sequence[Source], *, on_host: bool
) -> dict[str, str]:
    """Digests for a variant's inline functions that stay one; and in a C++ source, for the variables that code makes.

    Optimized code cannot be compared, as it depends on what else the compiler saw.
    """
    file, found = users.file, dict[str, str]()
    shared = [it for it in file.symbols if it.section > 0 and it.binding in elf.MERGEABLE]
    types = {name: it.type for it in shared if (name := file.name_at(it.name)) not in copied and not is_foreign(name)}
    functions = [name for name, kind in types.items() if kind == elf.FUNCTION]
    variables = [guarded_by(name) for name in types if on_host and guarded_by(name) != name]
    for source in sources if functions or variables else ():
        with suppress(NotFollowedError, LookupError, ValueError):  # the objects' own bytes are then compared
            (data, text), is_judged = source.lowered(), judged_in(source)
            symbols = Symbols(data, users.registration, list, is_judged)
            digests = Digests(symbols, functions_in([text], symbols))
            found |= {name: digests.of_function(name) for name in functions if name in symbols}
            found |= {name: digests.of_makers(name) for name in filter(is_judged, variables) if name in symbols}
    return found
