"""Finds the environment variables that a script's text names.

An interpreter copies the whole environment, so the watcher cannot tell which variables a script reads.
"""

import os
import re
from contextlib import suppress

MAX_BYTES = 1 << 20  # bytes
_NAMED = re.compile(
    rb"""
    \$[{(]?([A-Z_][A-Z0-9_]*)\b                              # a shell, make
    | (?:ENV|env|environ\.get|environ)[(\[{.]\s*["']?(\w+)   # Python, Perl, CMake, Ruby, Node
    | ["'](\w+)["']\ (?:not\ )?in\ \S*environ
    """,
    re.VERBOSE,
)


def variables_in(text: bytes) -> set[str]:
    return {os.fsdecode(b"".join(groups)) for groups in _NAMED.findall(text)}


def variables_of(path: str) -> set[str]:
    return variables_in(text_of(path))


def text_of(path: str) -> bytes:
    """The start of a script. Empty for a binary file, or one that cannot be read."""
    with suppress(OSError), open(path, "rb") as file:
        text = file.read(MAX_BYTES)
        return b"" if b"\0" in text else text
    return b""
