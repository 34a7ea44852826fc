"""Gives the checks of mixed-arch links other views of an object's sources. Most need none, so imports wait."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from buildpy.binaries import elf
from buildpy.builddir import files, owned
from buildpy.builddir.layout import relative
from buildpy.builddir.mixed_archs import compiled

if TYPE_CHECKING:
    from buildpy.builddir.paths import Paths
    from buildpy.graph.model import Graph
    from buildpy.toolchains.direct import Direct


class Views:
    def __init__(self, build_dir: str) -> None:
        self._build_dir = build_dir

    @cached_property
    def _stored(self) -> tuple["Graph", "Paths"]:
        from buildpy.builddir.folder import Folder

        folder = Folder(self._build_dir)
        return folder.graph(), folder.paths

    def sources(self, path: str, file: elf.Elf) -> list["_Source"]:
        """The object's source; or the members of a batch, if they were compiled apart and their objects joined."""
        from buildpy.toolchains.direct import Direct
        from buildpy.toolchains.file_kinds import assembly_dialect
        from buildpy.toolchains.languages import CXX

        graph, paths = self._stored
        action = graph.compiles[compiled(path, paths)]
        made_by = file.contents(file.section_numbers().get(".comment", 0))
        is_joined = action.members and sum(each.type == elf.FILE for each in file.symbols) > 1
        shown = ", ".join(relative(paths.absolute(each), paths.root) for each in action.members or [action.source])
        linker, own = tuple(graph.variables.get(CXX.name, ())), action.members if is_joined else [action.source]
        compiler = Direct.of(graph, action, paths.layout.ninja_dir)
        return [_Source(compiler, it, shown, made_by, linker) for it in own if not assembly_dialect(it)]


class _Source(NamedTuple):
    compiler: "Direct"
    path: str
    shown: str
    made_by: bytes
    linker: tuple[str, ...]

    def lowered(self) -> tuple[bytes, str]:
        return _lowered(self)

    def lower(self) -> tuple[bytes, str]:
        from buildpy.binaries.statics.trace import NotFollowedError

        tool, command = self.compiler.tool, [*self.compiler.command, self.path]
        with owned.scratch() as work:
            try:
                tool.lower(command, f"{work}/o.o", f"{work}/o.txt", self.made_by, self.compiler.run)
            except subprocess.CalledProcessError as error:
                said = re.findall(r".*\berror\b.*", error.stderr.decode(errors="replace"))[:1]
                raise NotFollowedError(": ".join([f"{self.shown} does not compile with -O0", *said])) from None
            return files.read(f"{work}/o.o"), files.read(f"{work}/o.txt").decode(errors="backslashreplace")

    def joined(self, objects: Sequence[bytes]) -> bytes:
        with owned.scratch() as work:
            for number, data in enumerate(objects):
                files.write(f"{work}/{number}.o", data)
            parts = (f"{work}/{number}.o" for number in range(len(objects)))
            self.compiler.run([*self.linker, "-r", "-nostdlib", "-Wl,-z,muldefs", *parts, "-o", f"{work}/o.o"])
            return files.read(f"{work}/o.o")

    def preprocessed(self) -> str:
        return _preprocessed(self.compiler, self.path)


_lowered = cache(_Source.lower)


@cache
def _preprocessed(compiler: "Direct", path: str) -> str:
    return "".join(compiler.preprocess(path)[0])
