"""The errors that a user's mistake raises, and the layout of every message."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import TracebackType

MAX_SHOWN = 30


class Place:
    """A position in a file. Lines and columns count from 0, as in the YAML parser's marks, which stand in for it."""

    __slots__ = ("column", "line", "name")

    def __init__(self, name: str, line: int = 0, column: int = 0) -> None:
        self.name, self.line, self.column = name, line, column


class UserError(Exception):
    """A mistake in a recipe, an argument or the machine's set-up. `others` holds more found in the same run."""

    def __init__(self, cause: str, at: Place | None = None, hint: str = "") -> None:
        super().__init__(cause)
        self.cause, self.at, self.hint = cause, at, hint
        self.others: list[UserError] = []

    def __str__(self) -> str:
        shown = [describe("error", e.cause, e.at, e.hint) for e in [self, *self.others][:MAX_SHOWN]]
        if len(self.others) >= MAX_SHOWN:
            shown.append("and more errors")
        return "\n".join(shown)


class BuildError(UserError):
    """A configure or a build that Python code started has failed. `output` is what it said of the failure."""

    def __init__(self, cause: str, output: str) -> None:
        super().__init__(cause)
        self.output, self.args = output, (cause, output)

    def __str__(self) -> str:
        return f"{self.cause}:\n{self.output.rstrip()}"


class NotFound(Exception):
    """An external is not there. The text says what was tried."""


def place_of(text: str) -> Place | None:
    """Where a string was written in a recipe, or None if it came from the command line or the environment."""
    return getattr(text, "at", None)


class Problems:
    """Collects mistakes, so that one run reports many. `with problems:` records a UserError and carries on."""

    def __init__(self) -> None:
        self.found: dict[tuple[object, ...], UserError] = {}

    def add(self, error: UserError) -> None:
        errors, error.others = [error, *error.others], []
        for each in errors:
            at = each.at
            self.found.setdefault((each.cause, at and (at.name, at.line, at.column)), each)
        if len(self.found) > MAX_SHOWN:
            self.check()

    def check(self) -> None:
        if self.found:
            first, *others = self.found.values()
            first.others = others
            raise first

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if isinstance(error, UserError):
            self.add(error)
        return isinstance(error, UserError)


def describe(level: str, cause: str, at: Place | None = None, hint: str = "") -> str:
    """Format a message as compilers do, so that editors can jump to its line."""
    if at is None:
        lines = [f"{level}: {cause}"]
    else:
        name = at.name.removeprefix(os.getcwd() + os.sep)
        lines = [f"{name}:{at.line + 1}:{at.column + 1}: {level}: {cause}", *_excerpt(at)]
    if hint:
        lines.append(f"  hint: {hint}")
    return "\n".join(lines)


def _excerpt(at: Place) -> list[str]:
    try:
        with open(at.name, "rb") as file:  # read only the start, as the error may be that the file is too large
            lines = file.read(4 << 20).decode("utf-8-sig", "replace").split("\n")
    except OSError:
        return []
    line = "".join(lines[at.line : at.line + 1]).rstrip().replace("\t", " ")
    return [f"    {line}", f"    {' ' * at.column}^"] if 0 < len(line) <= 200 and line.isprintable() else []


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A hint for a misspelled word: the nearest of `choices`, or else `otherwise`, or else the whole list."""
    from difflib import get_close_matches

    by_lower = {str(choice).lower(): choice for choice in choices}
    near = get_close_matches(word[:200].lower(), by_lower, n=1)
    if near:
        return f"did you mean '{by_lower[near[0]]}'?"
    return otherwise or (f"choose from {some(sorted(by_lower.values()), 20)}" if by_lower else "none is defined")


def some(items: Iterable[object], limit: int = 5) -> str:
    """Join the first few items and count the rest."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
