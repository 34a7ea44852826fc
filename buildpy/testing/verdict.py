"""Judges a finished run by its exit status and its output."""

import re
import signal
from collections.abc import Callable

from buildpy.builddir.runs import Expect

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
_PLAIN = Expect()
_DID_NOT_FAIL = "it was expected to fail, and did not"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Compilers quote source lines, behind a bar or above a caret. The expected text may stand in one, in a static_assert.
_QUOTED = re.compile(r"^ *[0-9]* \| .*$|^.*\n[ \t~]*\^[ ~^]*$", re.M)
# The expected text must not match a file's name either, at the start of a message or in a closing summary.
_PLACE = re.compile(
    r"^(?:In file included from | +from )?\S[^:(]*(?:(?::[0-9]+){1,2}[:,]|\([0-9]+\):|: (?=In |At ))"
    r"|^[0-9]+ .*errors? detected in the compilation of .*"
)
_WARNING = re.compile(r" ?(?:warning|remark)\b").match
_PIECES = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?\w+\)|\.\*[?+]?|.").findall  # of a regular expression
_QUOTES = str.maketrans("\u2018\u2019", "''")


def judge(expect: Expect | None, status: int, read_output: Callable[[], str]) -> tuple[str, str]:
    """The verdict and its reason. `status` is negative for a signal."""
    expect = expect or _PLAIN
    ended = f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))
    if expect.compile_error:
        return _judge_compile(expect.compile_error, status, read_output())
    output = read_output() if expect.output or expect.not_output or expect.skip else ""
    for pattern in expect.skip:
        if _search(pattern, output):
            return SKIPPED, f"its output matches '{pattern}'"
    if status == expect.skip_status != expect.exit:
        return SKIPPED, ended
    if status < 0 and (expect.any_status or expect.fails):
        return FAILED, ended
    missed = _missed(expect, status, ended, output)
    if expect.fails:
        return (PASSED, "") if missed else (FAILED, _DID_NOT_FAIL)
    return FAILED if missed else PASSED, missed


def _search(pattern: str, output: str) -> re.Match[str] | None:
    """A leading .* changes nothing, but makes a search that fails take quadratic time."""
    pieces, depth = _PIECES(pattern), 0
    for at, piece in enumerate(pieces):
        if piece in (".*", ".*?") and not depth and (not at or re.fullmatch(r"\||\(\?\w+\)", pieces[at - 1])):
            pieces[at] = ""
        depth += (piece == "(") - (piece == ")")
    return re.search("".join(pieces), output, re.M)


def _missed(expect: Expect, status: int, ended: str, output: str) -> str:
    """The first expectation that the run has not met."""
    if not expect.any_status:
        if expect.exit is None and not status:
            return _DID_NOT_FAIL
        if expect.exit not in (None, status if status >= 0 else 128 - status):  # as a shell reports a signal
            return f"{ended}, where {expect.exit} was expected" if expect.exit else ended
    for pattern in expect.output:
        if not _search(pattern, output):
            return f"its output does not match '{pattern}'"
    for pattern in expect.not_output:
        if found := _search(pattern, output):
            return f"its output has '{found[0][:80]}', which matches '{pattern}'"
    return ""


def _judge_compile(wanted: str, status: int, output: str) -> tuple[str, str]:
    if not status:
        return FAILED, f"it compiled, where the error '{wanted}' was expected"
    lines = (_PLACE.sub("", line) for line in _QUOTED.sub("", _COLOUR.sub("", output)).splitlines())
    messages = " ".join(line for line in lines if not _WARNING(line))
    if _plain(wanted) in _plain(messages):
        return PASSED, ""
    return FAILED, f"its compile failed, but not with '{wanted}'"


def _plain(text: str) -> str:
    """Even out quotes and line breaks, which differ in a message that was copied from a terminal."""
    return " ".join(text.translate(_QUOTES).split())
