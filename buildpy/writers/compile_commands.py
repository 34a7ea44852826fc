"""Writes compile_commands.json, for editors and other tools that read code. GPU code is read as its host pass."""

from collections.abc import Mapping

import msgspec

from buildpy.actions.lower import Lowered
from buildpy.store.paths import Paths
from buildpy.toolchains.base import Toolchain


class _Entry(msgspec.Struct, gc=False):
    directory: str
    file: str
    output: str
    arguments: list[str]


def compile_commands(lowered: Lowered, paths: Paths, toolchains: Mapping[str, Toolchain]) -> bytes:
    programs = {language: paths.program(tool.path) for language, tool in toolchains.items()}
    entries = []
    for output, each in lowered.graph.compiles.items():
        arguments = [programs[each.flags.language], *lowered.prepared[each.flags].editor_args, "-c", each.source]
        entries.append(_Entry(paths.layout.ninja_dir, each.source, output, arguments))
    # msgspec knows only plain str, and text from a recipe is a subclass that remembers its line.
    return msgspec.json.encode(entries, enc_hook=str.__str__)
