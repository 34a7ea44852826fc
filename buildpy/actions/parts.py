"""Divides compiles for several archs into parts: one for each arch, the host side, and what joins them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.builddir.layout import PARTS, plain_name
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Artifact, Compile, Flags, Part
from buildpy.plan.model import Target
from buildpy.settings.compilers import Compilers
from buildpy.toolchains import caches
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.pieces import Division, Piece

JOIN_MEMORY = 128 << 20
JOIN_SECONDS = 0.1
MAX_STEM = 160  # of a file's name, which may have 255 bytes. The rest is for the arch, the hash and endings.


def add(built: Sequence[Target], builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths) -> None:
    """Call it when every compile is known, with all that it waits for."""
    for tool in (each for each in compilers.used_for_gpus().values() if each.DIVIDES and settings.divides):
        divider = _Divider(tool, builder, compilers, settings, paths)
        targets = (each for each in built if not each.kind.only_compiles)
        for output in dict.fromkeys(path for each in targets for path in builder.compiles_of.get(each.name, ())):
            whole = builder.compiles[output]
            if whole.role == tool.name and len(whole.flags.archs) > 1:
                divider.divide(whole)


class _Divider:
    def __init__(
        self, tool: GpuToolchain, builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths
    ) -> None:
        self._tool, self._builder, self._compilers, self._paths = tool, builder, compilers, paths
        self._ways: dict[Flags, tuple[Division, list[Flags]]] = {}
        self._alike = Counter[str]()
        launcher = settings.launchers.get(tool.name, ())
        # Only templates/cached.sh tells a cache, or a compiler elsewhere, that the host side reads the device code.
        is_cached = bool(caches.caches_in([*launcher, tool.path]))
        self._is_launched_blind = not settings.is_watched if is_cached else bool(launcher)

    def divide(self, whole: Compile) -> None:
        if whole.flags not in self._ways:
            found = self._division(whole)
            self._ways[whole.flags] = found, [self._flags(each, whole.flags) for each in found.pieces]
        found, flags = self._ways[whole.flags]
        if found.pieces:
            self._builder.parts[whole.output.path] = tuple(self._parts(whole, found.pieces, flags))
        else:
            self._builder.undivided[whole.output.path] = found.why_whole

    def _division(self, whole: Compile) -> Division:
        if whole.members:
            return Division([], "a unity batch is one step")
        if self._is_launched_blind:
            return Division([], "its launcher may not see that the host side reads the device code")
        return self._compilers.division(self._tool, self._builder.prepared[whole.flags].unit)

    def _flags(self, piece: Piece, whole: Flags) -> Flags:
        archs = tuple(each for each in whole.archs if str(each) == piece.side)
        flags = replace(self._tool.flags_of(piece, whole), archs=archs)
        return replace(flags, memory=JOIN_MEMORY, memory_is_stated=True) if piece.is_light else flags

    def _identity(self, whole: Compile) -> str:
        """What the compiler names the object's private symbols after.

        It leaves out the archs, so that one arch's part stays as it is when another comes. Objects that differ in
        their archs alone may meet in a link, so those are numbered.
        """
        words = self._tool.without_archs(self._builder.prepared[whole.flags].full_args)
        first = _tag(whole.source, *words)
        self._alike[first] += 1
        return _tag(first, str(self._alike[first]))

    def _parts(self, whole: Compile, pieces: Sequence[Piece], flags: Sequence[Flags]) -> Iterator[Part]:
        paths, identity, made = self._paths, self._identity(whole), list[str]()
        folder, name = os.path.split(plain_name(paths.below(paths.absolute(whole.source))))
        stem = os.path.join(f"{paths.out}obj/{PARTS}", folder, name[:MAX_STEM])
        for number, (piece, own) in enumerate(zip(pieces, flags, strict=True)):
            if piece is pieces[-1]:
                output = whole.output
            else:
                side = plain_name(piece.side) or f"join{sum(not each.side for each in pieces[:number])}"
                tag = identity if own.archs else _tag(identity, *map(str, whole.flags.archs))
                output = Artifact(f"{stem}.{side}.{tag}{piece.ending}", whole.output.owner, own.archs)
            made.append(output.path)
            words = piece.filled(made, identity)
            if os.path.isabs(words[0]):
                words[0] = paths.program(words[0])
            seconds = JOIN_SECONDS if piece.is_light else whole.seconds / len(whole.flags.archs)
            reads = tuple(made[each] for each in piece.reads)
            yield Part(output, whole.source, own, whole.after, seconds, (), piece.side, tuple(words), reads)


def _tag(*words: str) -> str:
    return blake2b("\0".join(words).encode(errors="surrogateescape"), digest_size=6).hexdigest()
