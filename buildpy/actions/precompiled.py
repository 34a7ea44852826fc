"""Adds the compiles of precompiled headers: one for each way in which the sources that use them are compiled."""

from collections.abc import Callable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from buildpy.actions import include_stubs
from buildpy.actions.builder import Builder
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Flags
from buildpy.graph.unit import Unit
from buildpy.toolchains.base import PreparedCompile
from buildpy.toolchains.host.compiler import Host

Prepare = Callable[[Host, Unit], PreparedCompile]


class Precompiler:
    def __init__(self, builder: Builder, paths: Paths) -> None:
        self._builder, self._paths = builder, paths
        self._users: dict[Flags, PreparedCompile] = {}
        self._added: set[tuple[str, str]] = set()

    def use(
        self,
        tool: Host,
        plain: PreparedCompile,
        headers: Sequence[str],
        owner: str,
        after: tuple[str, ...],
        prepare: Prepare,
    ) -> PreparedCompile:
        """The command line with `headers` precompiled. `plain` includes them as text, and stays the one for editors."""
        paths, unit = self._paths, replace(plain.unit, force_includes=())
        stub, output = self._names(tool, plain.digest)
        if (output, owner) not in self._added:
            self._added.add((output, owner))
            self._builder.files[paths.absolute(stub)] = include_stubs.text(headers, stub, paths)
            maker = prepare(tool, replace(unit, precompiles=True))
            self._builder.add_compile(tool.compile(maker.flags, stub, output, owner, after))
            self._builder.precompiled.add(output)
        if plain.flags not in self._users:
            spelled = stub if tool.precompiles_movably else paths.absolute(stub)
            user = prepare(tool, replace(unit, precompiled=spelled))
            flags = replace(user.flags, implicit=(*user.flags.implicit, output))
            self._users[plain.flags] = self._builder.prepared[flags] = replace(plain, flags=flags, digest=user.digest)
        return self._users[plain.flags]

    def _names(self, tool: Host, digest: bytes) -> tuple[str, str]:
        place = b"" if tool.precompiles_movably else self._paths.layout.out.encode(errors="surrogateescape")
        stub = f"{self._paths.out}obj/_precompiled/{blake2b(digest + place, digest_size=6).hexdigest()}/headers.h"
        return stub, stub + tool.precompiled_ending
