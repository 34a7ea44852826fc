"""All quoting for ninja and for the shell that ninja starts."""

import re
import shlex
from collections.abc import Sequence

_NEEDS_QUOTES = re.compile(r"[^\w@%+=:,./\x00-]", re.ASCII).search
_NEEDS_ESCAPE = re.compile(r"[$ :|]").search


def command(args: Sequence[str]) -> str:
    """Arguments as the value of a ninja variable. Each reaches the program as it is."""
    joined = "\0".join(args)
    if not _NEEDS_QUOTES(joined) and all(args):  # one search settles nearly every command
        return joined.replace("\0", " ")
    return text(shlex.join(args))


def text(value: str) -> str:
    if "\n" in value or "\r" in value:
        raise ValueError(f"ninja has no way to write the line break in {value!r}")
    return value.replace("$", "$$")


def path(name: str) -> str:
    if not _NEEDS_ESCAPE(name):
        return name
    return text(name).replace(" ", "$ ").replace(":", "$:").replace("|", "${pipe}")


def paths(names: Sequence[str]) -> str:
    return " ".join(map(path, names)) if _NEEDS_ESCAPE("".join(names)) else " ".join(names)


def cmake(value: str) -> str:
    """Text as one quoted CMake argument."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'
