"""Finds ninja."""

import shutil

from buildpy.errors import UserError


def ninja_program() -> str:
    """The user's own comes first: a second version on one build folder would discard its log and rebuild everything."""
    if found := shutil.which("ninja"):
        return found
    import ninja

    if found := shutil.which("ninja", path=ninja.BIN_DIR):
        return found
    raise UserError("ninja was not found", hint="install it with `pip install ninja`")
