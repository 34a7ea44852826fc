"""Writes compile_commands.json for editors and linters. A GPU source gets the flags of its host pass."""

from collections.abc import Iterator, Mapping

import msgspec

from buildpy.actions.lower import Lowered
from buildpy.builddir.paths import Paths
from buildpy.toolchains.base import Toolchain


class _Entry(msgspec.Struct, gc=False):
    directory: str
    file: str
    output: str
    arguments: list[str]


def compile_commands(lowered: Lowered, paths: Paths, toolchains: Mapping[str, Toolchain]) -> Iterator[bytes]:
    """The file, an entry at a time, as the whole may be hundreds of megabytes."""
    programs = {language: tool.editor_program(paths) for language, tool in toolchains.items()}
    # msgspec knows only plain str, and text from a recipe is a subclass that remembers its line.
    encode = msgspec.json.Encoder(enc_hook=str.__str__).encode
    flags, start, separator = None, [], b""
    yield b"["
    for output, each in lowered.graph.compiles.items():
        if output in lowered.precompiled:
            continue
        if each.flags is not flags:
            flags, prepared = each.flags, lowered.prepared[each.flags]
            words = toolchains[flags.language].editor_arguments(prepared.unit, prepared.full_args, paths)
            start = [*programs[flags.language], *words, "-c"]
        for source in each.members or (each.source,):
            yield separator + encode(_Entry(paths.layout.ninja_dir, source, output, [*start, source]))
            separator = b","
    yield b"]"
