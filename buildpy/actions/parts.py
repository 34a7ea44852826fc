"""Divides each HIP compile for several archs into parts: one for each arch, the host side, and what joins them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.builddir.layout import PARTS, plain_name
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import HOST, Artifact, Compile, Flags, Part
from buildpy.plan.model import Target
from buildpy.settings.compilers import Compilers
from buildpy.toolchains import caches
from buildpy.toolchains.hip import division
from buildpy.toolchains.hip.compiler import Hip
from buildpy.toolchains.hip.division import Division, Piece
from buildpy.toolchains.languages import HIP

JOIN_MEMORY = 128 << 20
JOIN_SECONDS = 0.1


def add(built: Sequence[Target], builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths) -> None:
    """Call it when every compile is known, with all that it waits for."""
    if not settings.divides or not isinstance(tool := compilers.used.get(HIP.name), Hip):
        return
    divider = _Divider(tool, builder, compilers, settings, paths)
    targets = (each for each in built if not each.kind.only_compiles)
    for output in dict.fromkeys(path for each in targets for path in builder.compiles_of.get(each.name, ())):
        whole = builder.compiles[output]
        if whole.role == HIP.name and len(whole.flags.archs) > 1:
            divider.divide(whole)


class _Divider:
    def __init__(
        self, tool: Hip, builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths
    ) -> None:
        self._tool, self._builder, self._compilers, self._paths = tool, builder, compilers, paths
        self._ways: dict[Flags, tuple[Division, list[Flags]]] = {}
        self._alike = Counter[str]()
        launcher = settings.launchers.get(HIP.name, ())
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
        if not piece.side:
            join = replace(whole, rule=Hip.JOIN_RULE, args=[], archs=(), implicit=())
            return replace(join, memory=JOIN_MEMORY, memory_is_stated=True) if piece.is_light else join
        rule = Hip.HOST_RULE if piece.side == HOST else Hip.DEVICE_RULE
        archs = tuple(each for each in whole.archs if str(each) == piece.side)
        return replace(whole, rule=rule, args=division.arguments_of(piece.side, piece.flags, whole.args), archs=archs)

    def _identity(self, whole: Compile) -> str:
        """What clang names the object's private symbols after.

        It leaves out the archs, so that one arch's part stays as it is when another comes. Objects that differ in
        their archs alone may meet in a link, so those are numbered.
        """
        words = [each for each in self._builder.prepared[whole.flags].full_args if not each.startswith(division.ARCH)]
        first = _tag(whole.source, *words)
        self._alike[first] += 1
        return _tag(first, str(self._alike[first]))

    def _parts(self, whole: Compile, pieces: Sequence[Piece], flags: Sequence[Flags]) -> Iterator[Part]:
        paths, identity, made = self._paths, self._identity(whole), list[str]()
        stem = f"{paths.out}obj/{PARTS}/{plain_name(paths.below(paths.absolute(whole.source)))}"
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
