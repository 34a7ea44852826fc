"""Tells which compiler cache a command goes through, however it is reached."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import lru_cache

CCACHE, SCCACHE = "ccache", "sccache"


def caches_in(words: Sequence[str]) -> set[str]:
    """`words` are a launcher and a compiler, such as `env X=1 ccache c++`."""
    return {name for word in words for name in _behind(word)}


@lru_cache(maxsize=64)
def _behind(word: str) -> set[str]:
    """A program may be the cache itself, a link to it that has a compiler's name, or a script that starts it."""
    path = shutil.which(word)
    if not path:
        return set()
    if names := {os.path.basename(path), os.path.basename(os.path.realpath(path))} & {CCACHE, SCCACHE}:
        return names
    if not os.access(path, os.R_OK):
        return set()
    with open(path, "rb") as file:
        text = os.fsdecode(file.read(1 << 14))
    return set(re.findall(r"^[^#\n]*?\b(s?ccache)\b(?![/.])", text, re.M)) if text.startswith("#!") else set()
