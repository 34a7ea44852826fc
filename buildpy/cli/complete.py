"""What the completion scripts run. It prints the words that can end a line; with none, the shell offers files."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from buildpy.cli.main import COMMANDS, parser_of
from buildpy.errors import UserError
from buildpy.kinds import BENCHMARK, KINDS, TEST

# The commands that take names, and what a target must run as to be one of them.
_RUNS = {"test": TEST, "bench": BENCHMARK, "build": "", "explain": "", "graph": ""}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--line", required=True, help="the command line, up to the cursor")


def main(args: Namespace) -> int:
    with suppress(ValueError, UserError):  # an open quote, or a folder that is not configured
        *before, word = shlex.split(args.line + "\0")  # the mark keeps an empty last word
        for match in sorted({each for each in _candidates(before[1:], word) if each.startswith(word[:-1])}):
            print(match)
    return 0


def _candidates(before: list[str], word: str) -> Iterable[str]:
    if before in ([], ["help"]):
        return ["--help", "--version"] if word.startswith("-") else COMMANDS
    command = before[0]
    if command not in COMMANDS:
        return ()
    arguments = parser_of(command)[1]._actions  # argparse has no public list of them
    flags = {flag: action for action in arguments for flag in action.option_strings}
    named = [after for flag, after in pairwise(before) if flag == "-B"]
    named += [each[2:] for each in before if each.startswith("-B") and each != "-B"]
    build_dir = os.path.expanduser(named[-1]) if named else "."
    if before[-1] in flags and flags[before[-1]].nargs != 0:
        return flags[before[-1]].choices or _values(before[-1], build_dir)
    if word.startswith("-D") and "-D" in flags:
        return [f"-D{value}" for value in _values("-D", build_dir)]
    if word.startswith("-"):
        return flags
    if command not in _RUNS:
        return [choice for action in arguments if not action.option_strings for choice in action.choices or ()]

    from buildpy.run.folder import Folder

    plan = Folder(build_dir).plan()
    names = {
        name
        for name, target in plan.targets.items()
        if _RUNS[command] in ("", KINDS[target.kind].runs_as)
        and (target.status == "built" or command in ("explain", "graph"))
    }
    return [*names, *(group for group, members in plan.groups.items() if not names.isdisjoint(members))]


def _values(flag: str, build_dir: str) -> Iterable[str]:
    from buildpy.recipe.keys import BUILD_TYPES
    from buildpy.run.folder import Folder
    from buildpy.store import files, install

    if flag == "-D":
        return [f"{name}=" for name in Folder(build_dir).plan().options]
    if flag == "--component":
        parts = files.load(Folder(build_dir).layout.state(install.NAME), install.Install).parts
        return [part.component for part in parts.values() if part.component]
    return {"--build-type": BUILD_TYPES, "--compiler-launcher": ("ccache", "sccache", "none")}.get(flag, ())
