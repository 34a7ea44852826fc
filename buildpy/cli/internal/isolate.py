"""What build.ninja runs on an object that is, or once installed may be, linked with code for other archs."""

import re
import subprocess
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from buildpy.binaries import elf
from buildpy.binaries.isolate import has_machine_code, isolate
from buildpy.binaries.statics.trace import NotFollowedError
from buildpy.builddir import files, owned
from buildpy.errors import UserError

if TYPE_CHECKING:
    from buildpy.toolchains.direct import Direct


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("source", "registration", "link", "archs", "variant", "object", "output", "report"):
        parser.add_argument(name)


def main(args: Namespace) -> int:
    data = files.read(args.object)
    if args.link == "mixed" and not has_machine_code(data):
        cause = f"{args.source} is linked with code for other archs, but its object holds no machine code for the host"
        raise UserError(cause, hint="move -flto to its host_flags")
    sources = partial(_sources, args)
    isolate(data, args.registration, args.archs, int(args.variant), args.output, args.report, sources)
    return 0


def _sources(args: Namespace, file: elf.Elf) -> list["_Source"]:
    """The object's source; or the members of a batch, if they were compiled apart and their objects joined."""
    from buildpy.builddir.folder import Folder
    from buildpy.toolchains.direct import Direct

    graph = Folder(args.build_dir).graph()
    action, made_by = graph.compiles[args.object], file.contents(file.section_numbers().get(".comment", 0))
    is_joined = action.members and sum(each.type == elf.FILE for each in file.symbols) > 1
    paths = action.members if is_joined else [action.source]
    return [_Source(Direct.of(graph, action), path, args.source, made_by) for path in paths]


class _Source(NamedTuple):
    compiler: "Direct"
    path: str
    shown: str
    made_by: bytes

    def lowered(self) -> tuple[bytes, str]:
        from buildpy.toolchains.gpu_base import GpuToolchain

        tool, command = self.compiler.tool, [*self.compiler.command, self.path]
        assert issubclass(tool, GpuToolchain)
        with owned.scratch() as work:
            try:
                tool.lower(command, f"{work}/o.o", f"{work}/o.txt", self.made_by, self.compiler.run)
            except subprocess.CalledProcessError as error:
                said = re.findall(r".*\berror\b.*", error.stderr.decode(errors="replace"))[:1]
                raise NotFollowedError(": ".join([f"{self.shown} does not compile with -O0", *said])) from None
            return files.read(f"{work}/o.o"), files.read(f"{work}/o.txt").decode(errors="backslashreplace")

    def preprocessed(self) -> str:
        return "".join(self.compiler.preprocess(self.path)[0])
