"""Quotes macros, paths and flags for nvcc.

nvcc cuts an option's value at commas, strips one level of backslashes, and hands the rest to a shell.
"""

import re
import shlex
from functools import cache, lru_cache

from buildpy.errors import UserError, place_of

_SAFE = re.compile(r"[A-Za-z0-9_=+./:@%\w-]*").fullmatch


def _value(text: str) -> str:
    return re.sub(r'([\\,"])', r"\\\1", text)


@lru_cache(maxsize=4096)
def define(text: str) -> str:
    """nvcc puts a define in double quotes, and escapes only the quotes inside it."""
    return "-D" + (text if _SAFE(text) else _value(re.sub(r"([\\$`])", r"\\\1", text)))


def path(text: str) -> str:
    """In a path nvcc does not honour a backslash, but it does honour quotes."""
    return f'"{text}"' if "," in text else text


@lru_cache(maxsize=4096)
def include_dir(folder: str) -> str:
    return "-I" + path(folder)


@cache
def to_host(flag: str) -> str:
    return "-Xcompiler=" + (flag if _SAFE(flag) else _value(shlex.quote(flag)))


def host_flag(flag: str) -> str:
    """A flag from `host_flags`. One for a macro is nvcc's own, as nvcc puts those after the host compiler's."""
    if re.fullmatch(r"-U\w+", flag):
        return flag
    return define(flag[2:]) if flag.startswith("-D") and flag[2:] else to_host(flag)


def own_flag(flag: str) -> str:
    """A flag from `cuda_flags`."""
    if flag.startswith("-D"):
        return define(flag[2:])
    if re.search(r"[$`;|&<>\\]", flag):
        hint = "put it in defines or host_flags, whose text reaches the compiler unchanged"
        raise UserError(f"nvcc would hand '{flag}' to a shell", place_of(flag), hint)
    return flag
