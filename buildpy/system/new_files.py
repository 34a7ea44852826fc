"""Writes into a user's source tree: all of the files or none, and never over one that exists."""

import os
from collections.abc import Mapping

from buildpy.builddir import owned
from buildpy.errors import UserError, some


def create(texts: Mapping[str, str], hint: str) -> None:
    if taken := [path for path in texts if os.path.lexists(path)]:
        raise UserError(f"nothing was written, so as not to replace {some(taken)}", hint=hint)
    written = []
    try:
        for path, text in texts.items():
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "xb") as file:
                written.append(path)
                file.write(os.fsencode(text))
    except OSError as error:
        for each in written:
            with owned.granted(each):
                owned.remove(each)
        raise UserError(f"cannot write {path}: {error.strerror}", hint="use a folder that you may write in") from None
