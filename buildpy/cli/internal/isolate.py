"""What build.ninja runs on an object that is, or once installed may be, linked with code for other archs."""

import shlex
import subprocess
from argparse import ArgumentParser, Namespace
from functools import partial

from buildpy.binaries.isolate import has_machine_code, isolate
from buildpy.builddir import files, owned
from buildpy.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("source", "registration", "link", "without_inlining", "object", "output", "report"):
        parser.add_argument(name)


def main(args: Namespace) -> int:
    data = files.read(args.object)
    if args.link == "mixed" and not has_machine_code(data):
        cause = f"{args.source} is linked with code for other archs, but its object holds no machine code for the host"
        raise UserError(cause, hint="move -flto to its host_flags")
    isolate(data, args.registration, args.output, args.report, partial(_compile_again, args))
    return 0


def _compile_again(args: Namespace) -> bytes:
    from buildpy.builddir.folder import Folder
    from buildpy.toolchains.common_flags import keeps_files

    graph = Folder(args.build_dir).graph()
    action = graph.compiles[args.object]
    flags = [flag for flag in action.flags.args if not keeps_files(f"\0{flag}".encode(errors="surrogateescape"))]
    command = [
        "env",
        "CCACHE_DISABLE=1",
        *graph.tools[action.role].command,
        *flags,
        *shlex.split(args.without_inlining),
    ]
    with owned.scratch() as work:
        done = subprocess.run(
            [*command, "-c", action.source, "-o", f"{work}/o.o"], capture_output=True, errors="replace"
        )
        if done.returncode:
            cause = f"{args.source} does not compile without inlining, which shows whose its static variables are"
            raise UserError(f"{cause}:\n{done.stderr[-2000:]}", hint="give all the sources of its link the same archs")
        return files.read(f"{work}/o.o")
