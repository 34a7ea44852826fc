"""The types of goals, which are the names that a user gives to ninja."""

from msgspec import Struct


class Goal(Struct, frozen=True, array_like=True, tag=True, gc=False):
    name: str


class Alias(Goal, frozen=True):
    """Stands for files and other goals."""

    members: list[str]


class Task(Goal, frozen=True):
    """Builds other goals, and then runs a command of buildpy, such as `test`."""

    needs: list[str]
    args: list[str]


class Refusal(Goal, frozen=True):
    """Fails with a message, as the name of a skipped target does."""

    title: str
    lines: list[str]


AnyGoal = Alias | Task | Refusal
