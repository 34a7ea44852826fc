"""The `read` function of expressions, which gives a file's text."""

import os
from collections.abc import Sequence

from buildpy.builddir.layout import is_inside, relative
from buildpy.errors import UserError
from buildpy.recipe.expressions.limits import MAX_SIZE
from buildpy.recipe.listing import Listing


class FileReader:
    def __init__(self, listing: Listing, root: str, out: str) -> None:
        self._listing, self._root, self._out = listing, root, out

    def read(self, path: str, homes: Sequence[str]) -> str:
        """A file's text; a change to it configures again. It must lie in the project, or in one of `homes`."""
        shown = relative(path, self._root)
        if is_inside(path, self._out):
            raise UserError(f"'{shown}' is in the output folder", hint="read the file that it is made from")
        if not any(is_inside(path, home) for home in (self._root, *homes)):
            hint = "`read` takes a file of the project, or one below a folder that a `path` option names"
            raise UserError(f"'{path}' lies outside the project", hint=hint)
        if not os.path.isfile(path):
            hint = "a path starts from the folder of the recipe that it is written in"
            raise UserError(f"the file '{shown}' does not exist", hint=hint)
        data = self._listing.read(path, MAX_SIZE)
        if len(data) > MAX_SIZE:
            raise UserError(f"'{shown}' is over the limit of {MAX_SIZE:,} bytes", hint="use a command to read it")
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
