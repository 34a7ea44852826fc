"""The toolchains that buildpy knows. A new compiler is a module beside this one, and an entry here."""

import os
import re
from collections.abc import Iterator, Sequence

from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.cuda.clang import ClangCuda
from buildpy.toolchains.cuda.nvcc import Nvcc
from buildpy.toolchains.hip.compiler import Hip, without_offload_flags
from buildpy.toolchains.host.compiler import HostC, HostCxx
from buildpy.toolchains.languages import Language

TOOLCHAINS: list[type[Toolchain]] = [HostC, HostCxx, Nvcc, ClangCuda, Hip]


def candidates(language: Language, search: Search) -> Iterator[str]:
    """The programs to try when the user names none, best first."""
    for toolchain in TOOLCHAINS:
        if toolchain.LANGUAGE is language:
            yield from toolchain.candidates(search)


def toolchain_for(language: Language, path: str) -> type[Toolchain]:
    """The toolchain class for a program: the last entry that accepts it. Each language's first entry accepts any."""
    return next(each for each in reversed(TOOLCHAINS) if each.LANGUAGE is language and each.accepts(path))


def ignores_its_name(program: str) -> bool:
    """Whether a compiler acts alike whatever link starts it. gcc does; clang and the compiler caches do not."""
    return bool(re.search(r"(^|-)(gcc|g\+\+)(-[\d.]+)?$", os.path.basename(program)))


def for_any_compiler(flags: Sequence[str]) -> list[str]:
    """A package's flags, without those that buildpy itself gives to the one compiler that knows them."""
    return without_offload_flags(flags)
