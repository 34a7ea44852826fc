"""Finds ninja, and knows what it cannot do."""

import re
import shutil

from buildpy.errors import Place, UserError

# These end a name in a depfile, for some or all versions of ninja, which then rebuilds for ever.
_UNTRACKABLE = re.compile(r"""[*;<>^|`"'&?#$\\\x00-\x1f\x7f\ud800-\udfff]|:(?: |$)""").search


def ninja_program() -> str:
    """The user's own comes first: a second version on one build folder would discard its log and rebuild everything."""
    if found := shutil.which("ninja"):
        return found
    import ninja

    if found := shutil.which("ninja", path=ninja.BIN_DIR):
        return found
    raise UserError("ninja was not found", hint="install it with `pip install ninja`")


def check_trackable(path: str, at: Place) -> str:
    if found := _UNTRACKABLE(path):
        cause = f"ninja cannot track the headers of {path!r}, as the path holds {found[0][0]!r}"
        raise UserError(cause, at, "rename it; or, if that part lies above the project, build in a folder inside it")
    return path
