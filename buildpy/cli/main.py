"""Picks the command, and turns a user's mistake into a message and exit status 2."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from buildpy import __version__
from buildpy.errors import UserError, suggest

COMMANDS = {
    "configure": "read the recipes and write build.ninja",
    "build": "configure if need be, then run ninja",
    "test": "build and run tests",
    "plan": "show what is built, and for which archs",
    "explain": "say why a target or a file is in or out",
    "fetch": "download the externals that need it",
    "clean": "remove what ninja built",
}
_FOR_NINJA = {"_regenerate": "regenerate", "_command": "command"}


def run() -> None:
    status = main(sys.argv[1:])
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        status = status or 141
    sys.stderr.flush()
    os._exit(status)  # freeing a large plan object by object would take a tenth of the configure


def main(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        if argv[1:2] and argv[1] in COMMANDS:
            return main([argv[1], "--help"])
        listed = "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items())
        print(f"usage: buildpy COMMAND [ARGUMENT...]\n\n{listed}\n`buildpy COMMAND --help` describes one.")
        return 0 if argv else 2
    if argv[0] == "--version":
        print(f"buildpy {__version__}")
        return 0
    try:
        return _dispatch(argv[0], argv[1:])
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _dispatch(name: str, rest: list[str]) -> int:
    import argparse

    if name not in COMMANDS and name not in _FOR_NINJA:
        raise UserError(f"unknown command '{name}'", hint=suggest(name, COMMANDS))
    command = import_module(f"buildpy.cli.{_FOR_NINJA.get(name, name)}")
    parser = argparse.ArgumentParser(prog=f"buildpy {name}", description=command.__doc__, allow_abbrev=False)
    parser.add_argument("-B", dest="build_dir", default=".", metavar="DIR", help="the folder where you run ninja")
    command.add_arguments(parser)
    return int(command.main(parser.parse_intermixed_args(rest)))
