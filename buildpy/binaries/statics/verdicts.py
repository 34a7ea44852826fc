"""Decides which static variables belong with an object's own kernels.

A variable stays one for the program only if no function uses it to remember something of a kernel. It is copied with
the kernel only if nothing else notices that. Any other is reported, and a link that needs both is refused. The
compiler's own lowered form of the source shows which is the case.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from buildpy.binaries.device_code import machine_code
from buildpy.binaries.elf import Elf
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.statics import gimple, llvm
from buildpy.binaries.statics.copies import copyable
from buildpy.binaries.statics.foreign_calls import UNKNOWN
from buildpy.binaries.statics.gates import Gates
from buildpy.binaries.statics.marks import Effect, Told
from buildpy.binaries.statics.symbols import Symbols, all_variables, guarded_by, sets_a_kernel_up
from buildpy.binaries.statics.ties import Ties, launched, set_up
from buildpy.binaries.statics.trace import NotFollowedError, Trace
from buildpy.builddir.mixed_archs import Static
from buildpy.gpu.arch import Arch

# The compiler's, the standard library's, and those of libraries that name the archs in their own symbols.
_is_foreign = re.compile(
    r"_Z[TSdn]|DW\.ref|_Z(GV)?Z*NK?(S[tsoid]|(6thrust|3cub)\d+(THRUST|CUB)_)|_[_A-Y]|std(in|out|err)$|Py|\.TOC"
).match
_OF_TORCH = re.compile(r"_Z(?:GV)?Z*NK?\d(c10|at|torch|pybind11)\d").match  # a project may write in these too
_is_header_of_torch = re.compile(r"/torch/include/|/include/pybind11/").search
_MAX_FRAMES = 20_000


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    @property
    def shown(self) -> str: ...

    def lowered(self) -> tuple[bytes, str]:
        """Its object without inlining, and the compiler's text of the functions in that. Raises NotFollowedError."""

    def preprocessed(self) -> str: ...


Sources = Callable[[Elf], Sequence[Source]]  # those of an object


class Found(Struct):
    tied: dict[str, Static] = {}  # by symbol
    set_up: dict[str, bool] = {}  # the kernels that the object sets up, each with whether a call does only that
    helpers: dict[str, list[str]] = {}


def judge(users: KernelUsers, shared: Collection[str], sources: Sources, archs: Sequence[Arch]) -> Found:
    """`shared` names the object's variables that others may use too."""
    whole = Found()
    is_doubtful = sets_a_kernel_up(users) or not all(map(_is_foreign, shared))
    for found in (_judge(users, shared, each, archs) for each in (sources(users.file) if is_doubtful else ())):
        for name, new in found.tied.items():
            old = whole.tied.get(name, new)
            kernels = sorted({*old.kernels, *new.kernels})
            whole.tied[name] = Static(old.is_copied and new.is_copied, kernels, old.doubt or new.doubt)
        for name, is_apart in found.set_up.items():
            whole.set_up[name] = is_apart or whole.set_up.get(name, False)
        for name, kernels in found.helpers.items():
            whole.helpers[name] = sorted({*kernels, *whole.helpers.get(name, ())})
    return whole


def _judge(users: KernelUsers, shared: Collection[str], source: Source, archs: Sequence[Arch]) -> Found:
    namespaces = cache(lambda: _namespaces(source.preprocessed()))

    def is_judged(name: str) -> bool:
        return not _is_foreign(name) and (not (found := _OF_TORCH(name)) or found[1] in namespaces())

    doubtful = list(filter(is_judged, shared))
    if not (doubtful or sets_a_kernel_up(users)):
        return Found()
    try:
        data, text = source.lowered()
        symbols = Symbols(data, users.registration, lambda: machine_code(users.file.data, archs), is_judged)
        found = _follow(symbols, text) if symbols.may_bind() else Found()
    except NotFollowedError as error:
        return Found(dict.fromkeys(doubtful, Static(is_copied=False, kernels=[], doubt=str(error))))
    # An optimizer may leave only the guard. A function of another source stands for the memory that it returns.
    names = sorted([*doubtful, *users.file.needed().intersection(found.tied)])
    return replace(found, tied={it: found.tied[guarded_by(it)] for it in names if guarded_by(it) in found.tied})


def _namespaces(preprocessed: str) -> set[str]:
    """Those that a source opens outside torch's headers."""
    _, *parts = re.split(r'(?m)^# \d+ "(.*)".*', preprocessed)
    own = (code for path, code in zip(parts[::2], parts[1::2], strict=True) if not _is_header_of_torch(path))
    return set(re.findall(r"\bnamespace\s+(\w+)", "".join(own)))


def _trace(symbols: Symbols, text: str, entries: Iterable[str]) -> Trace:
    sys.setrecursionlimit(_MAX_FRAMES)  # each call of the source takes a few
    return Trace(symbols, llvm.read(text) if text.startswith("; ModuleID") else gimple.read(text, symbols), entries)


def _follow(symbols: Symbols, text: str) -> Found:
    trace = _trace(symbols, text, symbols.entries())
    ties = Ties(trace)
    copied = copyable(ties)

    def digests(kernels: Iterable[str]) -> list[str]:
        """An unnamed namespace has another symbol in each source."""
        return sorted(f"{crc32(symbols.readable.get(each, each).encode()):x}" for each in kernels)

    tied = {name: Static(name in copied, digests(kernels)) for name, kernels in ties.kernels.items()}
    helpers = {name: digests(kernels) for name, kernels in sorted(ties.helpers().items())}
    apart = {it for each in map(ties.gates.below, trace.roots) for it in set_up(each) - launched(each)}
    return Found(tied, {name: name in apart for name in sorted(set_up(ties.gates.everything))}, helpers)


class Helper(NamedTuple):
    """What decides a function's result, and whether it calls a function that it is given."""

    remembers: bool  # a variable that it changes itself
    others: list[str]  # functions of other sources


def follow_helper(name: str, source: Source) -> Helper:
    """Raises NotFollowedError."""
    data, text = source.lowered()
    symbols = Symbols(data, "", tuple, lambda each: not _is_foreign(each), all_variables)
    trace = _trace(symbols, text, [name])
    gates, calls_back = Gates(trace), Effect(UNKNOWN)
    deciding = [(root, root.result) for root in trace.roots]
    deciding += ((each.visit, each.condition) for each in gates.all if calls_back in gates.usually_under(each))
    others = {each.function for _, value in deciding for each in value if isinstance(each, Told)}
    return Helper(any(gates.changing(*each) for each in deciding), sorted(others))
