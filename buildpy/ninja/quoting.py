"""Quotes text for ninja, for the shell that ninja starts, and for CMake files; and reads CMake's commands."""

import re
import shlex
from collections.abc import Sequence
from functools import cache

_PLAIN = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"


def is_plain(word: str) -> bool:
    """Whether both ninja and the shell take it as it is."""
    return word.isascii() and not word.encode().translate(None, _PLAIN) and ":" not in word


def command(args: Sequence[str]) -> str:
    """Arguments as the value of a ninja variable. Each reaches the program as it is."""
    joined = " ".join(args)
    # Nearly every command needs no quotes: without its plain characters, only the spaces just added are left.
    if joined.isascii() and len(joined.encode().translate(None, _PLAIN)) == len(args) - 1 and all(args):
        return joined
    return text(shlex.join(args))


def text(value: str) -> str:
    if "\n" in value or "\r" in value:
        raise ValueError(f"ninja has no way to write the line break in {value!r}")
    return value.replace("$", "$$")


def needs_escape(name: str) -> bool:
    return "$" in name or " " in name or ":" in name or "|" in name  # several times quicker than a pattern


def path(name: str) -> str:
    if not needs_escape(name):
        return name
    return text(name).replace(" ", "$ ").replace(":", "$:").replace("|", "${pipe}")


def paths(names: Sequence[str]) -> str:
    if len(names) == 1:
        return path(names[0])
    return " ".join(map(path, names)) if needs_escape("".join(names)) else " ".join(names)


def cmake(value: str) -> str:
    """Text as one quoted CMake argument."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'


def split(command: str) -> list[str]:
    """The words of a command that CMake wrote. shlex is too slow for thousands, so it gets only those with quotes."""
    words = re.findall(r"""(?:[^\s"'\\]+|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+""", command)
    return [_unquoted(word) if '"' in word or "\\" in word or "'" in word else word for word in words]


@cache
def _unquoted(word: str) -> str:
    """shlex keeps the backslash before $ and ` in double quotes. CMake doubles the $ for ninja."""
    return shlex.split(re.sub(r"(\\\\)|\\(\$)\$?|\\(`)", r"\1\2\3", word))[0]
