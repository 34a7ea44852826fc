"""Writes compile_commands.json, for clangd and other tools built on clang."""

import msgspec

from buildpy.actions.model import Actions, Paths


class _Entry(msgspec.Struct, gc=False):
    directory: str
    file: str
    output: str
    arguments: list[str]


def compile_commands(actions: Actions, paths: Paths) -> bytes:
    folder = paths.absolute(".")
    programs = {
        name: next(word for word in reversed(tool) if not word.startswith("-")) for name, tool in actions.tools.items()
    }
    entries = [
        _Entry(
            folder,
            step.source,
            step.output,
            [programs[step.flags.language], *step.flags.editor_args, "-c", step.source],
        )
        for step in actions.compiles.values()
    ]
    # msgspec knows only plain str, and arguments from recipes are a subclass that holds their place.
    return msgspec.json.encode(entries, enc_hook=str.__str__)
