"""What build.ninja runs on an object that is, or once installed may be, linked with code for other archs."""

import subprocess
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from buildpy.binaries.elf import Elf
from buildpy.binaries.isolate import has_machine_code, isolate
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
    isolate(data, args.registration, args.archs, int(args.variant), args.output, args.report, _Source(args))
    return 0


class _Source:
    def __init__(self, args: Namespace) -> None:
        self._args = args

    def _compiler(self) -> tuple["Direct", str]:
        from buildpy.builddir.folder import Folder
        from buildpy.toolchains.direct import Direct

        graph = Folder(self._args.build_dir).graph()
        action = graph.compiles[self._args.object]
        return Direct.of(graph, action), action.source

    def lowered(self) -> tuple[bytes, str]:
        from buildpy.toolchains.gpu_base import GpuToolchain

        args, (compiler, source) = self._args, self._compiler()
        assert issubclass(compiler.tool, GpuToolchain)
        file = Elf(files.read(args.object))
        made_by = file.contents(file.section_numbers().get(".comment", 0))
        with owned.scratch() as work:
            try:
                compiler.tool.lower([*compiler.command, source], f"{work}/o.o", f"{work}/o.txt", made_by, compiler.run)
            except subprocess.CalledProcessError as error:
                cause = f"{args.source} does not compile without inlining, which shows whose its static variables are"
                printed = error.stderr[-2000:].decode(errors="replace")
                raise UserError(
                    f"{cause}:\n{printed}", hint="give all the sources of its link the same archs"
                ) from None
            return files.read(f"{work}/o.o"), files.read(f"{work}/o.txt").decode(errors="backslashreplace")

    def preprocessed(self) -> str:
        compiler, source = self._compiler()
        return "".join(compiler.preprocess(source)[0])
