"""What build.ninja runs when the quick check finds a change.

It configures again if need be, or runs the whole check.
"""

import os
import shlex
from argparse import ArgumentParser, Namespace

from buildpy.builddir import layout, lock
from buildpy.builddir.folder import Folder
from buildpy.configuring import freshness
from buildpy.errors import UserError
from buildpy.staleness import check


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--source", default="", help="the project's folder, for when the settings are lost")


def main(args: Namespace) -> int:
    try:
        layout.find(args.build_dir)
    except UserError:
        here = os.path.abspath(args.build_dir)
        command = shlex.join(["buildpy", "configure", os.path.abspath(args.source), "-B", here])
        hint = f"run `{command}`, with the flags that you gave it before"
        raise UserError(f"the settings of {here} have been deleted", hint=hint) from None
    folder = Folder(args.build_dir)
    with lock.held(folder.layout, "configure"):
        if _checked(folder):
            return 0

        from buildpy.cli.configure import keep_to_exit, summarize
        from buildpy.configuring.pipeline import configure_folder
        from buildpy.settings.request import Request

        summarize(keep_to_exit(configure_folder(folder.layout.ninja_dir, Request())))
        _checked(Folder(args.build_dir))  # ninja then loads the new manifest, and needs only the quick check
    return 0


def _checked(folder: Folder) -> bool:
    """Run the whole check, unless the folder must be configured again."""
    disk, began = check.begin(folder.layout)
    if is_current := freshness.is_current(folder.layout, disk):
        check.check(folder.paths, folder.graph(), disk, began)
    return is_current
