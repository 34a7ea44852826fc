"""Offers the words that can end a command line, when a shell's Tab key runs buildpy. argcomplete does the rest."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial

import argcomplete
from argcomplete.completers import FilesCompleter

from buildpy.cli.main import COMMANDS, parser_of
from buildpy.errors import UserError
from buildpy.kinds import BENCHMARK, KINDS, TEST

# The commands that take names, and what a target must run as to be one of them.
_RUNS = {"test": TEST, "bench": BENCHMARK, **dict.fromkeys(("build", "run", "kernels", "explain", "graph"), "")}


def complete() -> None:
    """Only the command that is being typed is imported."""
    words = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])].split()
    parser = ArgumentParser(prog="buildpy")
    parser.add_argument("--version", action="store_true")
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        parents = [parser_of(name)[1]] if name in words[1:2] else []
        for action in commands.add_parser(name, help=summary, parents=parents, add_help=False)._actions:
            if action.dest in ("names", "defines", "component", "build_type", "compiler_launcher"):
                vars(action)["completer"] = partial(_values, name, action.dest)
    commands.add_parser("help").add_argument("command", choices=list(COMMANDS))
    _Finder()(parser, always_complete_options=False, exit_method=os._exit)


class _Finder(argcomplete.CompletionFinder):
    def collect_completions(self, active_parsers: list[ArgumentParser], parsed_args: Namespace, word: str) -> list[str]:
        """argcomplete knows neither `-DNAME`, nor names after a flag that follows other names."""
        if word.startswith("-D") and "defines" in parsed_args:
            return [each for name in _values("", "defines", parsed_args) if (each := f"-D{name}").startswith(word)]
        found = super().collect_completions(active_parsers, parsed_args, word)
        command = active_parsers[-1].prog.split()[-1]
        if not found and command in _RUNS and not word.startswith("-"):
            found = [name for name in _values(command, "names", parsed_args) if name.startswith(word)]
        return found or ([] if word.startswith("-") or command == "buildpy" else [*FilesCompleter()(word)])


def _values(command: str, argument: str, parsed_args: Namespace, **_: object) -> list[str]:
    from buildpy.builddir import files, install
    from buildpy.builddir.folder import Folder
    from buildpy.graph.unit import OPTIMIZATION

    if fixed := {"build_type": [*OPTIMIZATION], "compiler_launcher": ["ccache", "sccache", "none"]}.get(argument):
        return fixed
    with suppress(UserError):  # the folder is not configured
        folder = Folder(os.path.expanduser(parsed_args.build_dir or "."))
        if argument == "component":
            parts = files.load(folder.layout.state(install.NAME), install.Install).parts
            return [part.component for part in parts.values() if part.component]
        plan = folder.plan()
        if argument == "defines":
            return [f"{name}=" for name in plan.options]
        names = {
            name
            for name, target in plan.targets.items()
            if _RUNS[command] in ("", KINDS[target.kind].runs_as)
            and (target.status == "built" or command in ("explain", "graph"))
        }
        return [*names, *(group for group, members in plan.groups.items() if not names.isdisjoint(members))]
    return []
