"""The entry point: runs the named command, and turns a user's mistake into a message and exit status 2."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module

from buildpy import __version__
from buildpy.errors import BuildError, UserError, describe, suggest

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from types import ModuleType

COMMANDS = {
    "configure": "read the recipes and write build.ninja",
    "build": "configure if need be, then run ninja",
    "run": "build and start a program, a test or a benchmark, on the terminal",
    "test": "build and run tests",
    "bench": "build and run benchmarks, and compare their results",
    "kernels": "show each kernel's registers, spills and memory",
    "asm": "show the machine code or PTX of a source's kernels",
    "plan": "show what is built, and for which archs",
    "explain": "say why a target or a file is in or out",
    "graph": "write the targets and their deps as DOT or Mermaid",
    "affected": "list the targets that a change can reach",
    "report": "write a page on where the last build's time and memory went",
    "install": "build and install programs, libraries and headers",
    "fetch": "download the externals that need it",
    "clean": "remove what ninja built",
    "init": "write a small project to start from",
    "import": "write recipes for a configured CMake project",
    "doctor": "check the compilers, GPUs, ninja and caches",
    "schema": "print the JSON Schema of recipes",
    "completion": "print a script for shell completion",
}
_MODULES = {"import": "import_cmake"}  # a module cannot be named for a keyword
# These are in cli/internal/.
_INTERNAL: tuple[str, ...] = ("_regenerate", "_command", "_isolate", "_test", "_job", "_batch_failed")
_INTERNAL += ("_check_link", "_check_ahead", "_check_batch", "_check_module", "_check_overrides")


def run() -> None:
    gc.disable()  # commands are short, and what they allocate lives to their end
    if "_ARGCOMPLETE" in os.environ:
        from buildpy.cli.internal.complete import complete

        complete()
    if sys.argv[1:2] in (["configure"], ["_regenerate"]):
        gc.disable()  # nearly all that these allocate lives to the end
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
        listed = "".join(f"  {name:<12}{summary}\n" for name, summary in COMMANDS.items())
        print(f"usage: buildpy COMMAND [ARGUMENT...]\n\n{listed}\n`buildpy COMMAND --help` describes one.")
        return 0 if argv else 2
    if argv[0] == "--version":
        print(f"buildpy {__version__}")
        return 0
    try:
        return _dispatch(argv[0], argv[1:])
    except BuildError as error:
        print(error, file=sys.stderr)
        return 1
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
    except MemoryError:
        print("error: buildpy ran out of memory", file=sys.stderr)
        return 1
    except Exception as error:
        if os.environ.get("BUILDPY_TRACEBACK"):
            raise
        hint = "this is a fault in buildpy; set BUILDPY_TRACEBACK=1 to see where"
        print(describe("error", f"internal error: {error!r:.500}", hint=hint), file=sys.stderr)
        return 1


def _dispatch(name: str, rest: list[str]) -> int:
    command, parser = parser_of(name)
    end = rest.index("--") if "--" in rest and hasattr(command, "TAKES_ARGUMENTS") else len(rest)
    parse = parser.parse_args if name in _INTERNAL else parser.parse_intermixed_args  # the latter forgets a `--`
    args = parse(rest[:end])
    args.arguments = rest[end + 1 :]  # for the program that it starts
    if args.preset or (args.preset == "" and name not in ("configure", "fetch")):
        from buildpy.cli.preset import use_preset

        use_preset(name, args)
    args.build_dir = "." if args.build_dir is None else args.build_dir
    return int(command.main(args))


def parser_of(name: str) -> tuple[ModuleType, ArgumentParser]:
    from argparse import ArgumentParser

    if name not in COMMANDS and name not in _INTERNAL:
        raise UserError(f"unknown command '{name}'", hint=suggest(name, COMMANDS))
    module = f"internal.{name[1:]}" if name in _INTERNAL else _MODULES.get(name, name)
    command = import_module(f"buildpy.cli.{module}")
    parser = ArgumentParser(prog=f"buildpy {name}", description=command.__doc__, allow_abbrev=False)
    parser.add_argument("-B", dest="build_dir", metavar="DIR", help="the folder where you run ninja")
    parser.add_argument("--preset", metavar="NAME", help="a preset of the root recipe, and its folder; '' for none")
    command.add_arguments(parser)
    return command, parser
