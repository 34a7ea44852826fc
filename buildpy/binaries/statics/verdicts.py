"""Decides which static variables belong with an object's own kernels.

A variable stays one for the program only if no function uses it to remember something of a kernel. It is copied with
the kernel only if nothing else notices that. Any other is reported, and a link that needs both is refused. The
compiler's own lowered form of the source shows which is the case.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol
from zlib import crc32

from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.statics import gimple, llvm
from buildpy.binaries.statics.copies import copyable
from buildpy.binaries.statics.symbols import Symbols, guarded_by, shared_variables
from buildpy.binaries.statics.ties import Ties
from buildpy.binaries.statics.trace import NotFollowedError, Trace
from buildpy.gpu.arch import Arch

# The compiler's, the standard library's, and those of libraries that name the archs in their own symbols.
_is_foreign = re.compile(
    r"_Z[TSdn]|DW\.ref|_Z(GV)?Z*NK?(S[tsoid]|(6thrust|3cub)\d+(THRUST|CUB)_)|_[^Z]|std(in|out|err)$|Py|\.TOC"
).match
_OF_TORCH = re.compile(r"_Z(?:GV)?Z*NK?\d(c10|at|torch|pybind11)\d").match  # a project may write in these too
_is_header_of_torch = re.compile(r"/torch/include/|/include/pybind11/").search
_MAX_FRAMES = 20_000


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def lowered(self) -> tuple[bytes, str]:
        """Its object without inlining, and the compiler's text of the functions in that."""

    def preprocessed(self) -> str: ...


class Verdict(NamedTuple):
    """On a variable that is tied to some kernels."""

    is_copied: bool
    kernels: list[str]  # digests
    doubt: str = ""  # why it is only taken to be tied


def tied(users: KernelUsers, source: Source, archs: Sequence[Arch]) -> dict[str, Verdict]:
    """By symbol."""
    namespaces = cache(lambda: _namespaces(source.preprocessed()))

    def is_judged(name: str) -> bool:
        return not _is_foreign(name) and (not (found := _OF_TORCH(name)) or found[1] in namespaces())

    doubtful = list(filter(is_judged, shared_variables(users)))
    if not doubtful:
        return {}
    data, text = source.lowered()
    symbols = Symbols(data, users.registration, archs, is_judged)
    try:
        found = _verdicts(symbols, text) if symbols.may_bind() else {}
    except NotFollowedError as error:
        return dict.fromkeys(doubtful, Verdict(is_copied=False, kernels=[], doubt=str(error)))
    # An optimizer may leave only the guard.
    return {name: found[guarded_by(name)] for name in doubtful if guarded_by(name) in found}


def _namespaces(preprocessed: str) -> set[str]:
    """Those that a source opens outside torch's headers."""
    _, *parts = re.split(r'(?m)^# \d+ "(.*)".*', preprocessed)
    own = (code for path, code in zip(parts[::2], parts[1::2], strict=True) if not _is_header_of_torch(path))
    return set(re.findall(r"\bnamespace\s+(\w+)", "".join(own)))


def _verdicts(symbols: Symbols, text: str) -> dict[str, Verdict]:
    sys.setrecursionlimit(_MAX_FRAMES)  # each call of the source takes a few
    ties = Ties(Trace(symbols, llvm.read(text) if text.startswith("; ModuleID") else gimple.read(text, symbols)))
    copied = copyable(ties)

    def digest(kernel: str) -> str:
        """An unnamed namespace has another symbol in each source."""
        return f"{crc32(symbols.readable.get(kernel, kernel).encode()):x}"

    return {name: Verdict(name in copied, sorted(map(digest, kernels))) for name, kernels in ties.kernels.items()}
