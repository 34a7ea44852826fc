"""Finds the ninja program and its version, and refuses paths that it cannot track."""

import re
import shutil
from functools import cache
from typing import NamedTuple

from buildpy.errors import Place, UserError
from buildpy.system import probe

NEWER = (1, 13)
ELSEWHERE = "rename it; or, if that part lies above the project, build in a folder inside it"
# The characters that some compiler or some ninja has trouble with.
special_characters = re.compile(r"""[*;<>^|`"'&?#$\\]""").findall
_NEVER = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|:(?: |$)").search


class Untrackable(NamedTuple):
    """The characters that end a name in a list of headers. ninja then finds no such file, and rebuilds for ever."""

    always: str
    in_older: str = ""  # characters that only a ninja older than NEWER fails on


IN_DEPFILES = Untrackable("*;<>^|`\\", "\"'&?")


def ninja_program() -> str:
    """The ninja on PATH, or else the wheel's. A second version would discard the build log and rebuild everything."""
    if found := shutil.which("ninja"):
        return found
    import ninja

    if found := shutil.which("ninja", path=ninja.BIN_DIR):
        return found
    raise UserError("ninja was not found", hint="install it with `pip install ninja`")


class Version(NamedTuple):
    text: str
    numbers: tuple[int, ...]  # the first two


@cache
def version_of(program: str) -> Version:
    text = probe.run([program, "--version"])[1].strip()
    return Version(text, tuple(map(int, re.findall(r"[0-9]+", text)[:2])))


def check_trackable(path: str, untrackable: Untrackable, at: Place) -> None:
    odd, never = special_characters(path), _NEVER(path)
    for character in [never[0][0]] if never else filter(untrackable.always.__contains__, odd):
        raise UserError(f"ninja cannot track the headers of {path!r}, as the path holds {character!r}", at, ELSEWHERE)
    for character in filter(untrackable.in_older.__contains__, odd):
        if (version := version_of(program := ninja_program()).numbers) < NEWER:
            old, new = (".".join(map(str, each)) for each in (version, NEWER))
            cause = f"ninja {old} ({program}) cannot track the headers of {path!r}, as the path holds {character!r}"
            raise UserError(
                cause, at, f"put ninja {new} or later first on PATH (`pip install -U ninja`); or {ELSEWHERE}"
            )
