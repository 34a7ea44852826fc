"""The toolchains that buildpy knows. A new compiler is a module beside this one, and an entry here."""

from collections.abc import Iterator

from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.hip import Hip
from buildpy.toolchains.host import HostC, HostCxx
from buildpy.toolchains.languages import Language
from buildpy.toolchains.nvcc import Nvcc

TOOLCHAINS: list[type[Toolchain]] = [HostC, HostCxx, Nvcc, Hip]


def candidates(language: Language, search: Search) -> Iterator[str]:
    """The programs to try when the user names none, best first."""
    for toolchain in TOOLCHAINS:
        if toolchain.LANGUAGE is language:
            yield from toolchain.candidates(search)


def toolchain_for(language: Language, path: str) -> type[Toolchain]:
    """The last entry that accepts a program. The first one of each language accepts any."""
    return next(each for each in reversed(TOOLCHAINS) if each.LANGUAGE is language and each.accepts(path))
