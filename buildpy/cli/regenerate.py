"""What build.ninja runs when something that it watches has a new time."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from buildpy.errors import UserError
from buildpy.prepare import freshness
from buildpy.store import layout, lock, settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--source", default="", help="the project's folder, for when the settings are lost")
    parser.add_argument("--if-moved", action="store_true", help="do nothing unless the folder was moved or copied")


def main(args: Namespace) -> int:
    try:
        layout.find(args.build_dir)
    except UserError:
        here = os.path.abspath(args.build_dir)
        command = shlex.join(["buildpy", "configure", os.path.abspath(args.source), "-B", here])
        hint = f"run `{command}`, with the flags that you gave it before"
        raise UserError(f"the settings of {here} have been deleted", hint=hint) from None
    place, _ = settings.open_folder(args.build_dir)
    if args.if_moved and not freshness.has_moved(place):
        return 0
    with lock.held(place, "configure"):
        if freshness.confirm(place, tell_log=False):  # an editor's save changes a folder's time, and no more
            return 0

        from buildpy.cli.configure import keep_to_exit, summarize
        from buildpy.pipeline import configure_folder
        from buildpy.prepare.settings import Request

        summarize(keep_to_exit(configure_folder(place.ninja_dir, Request(), for_ninja=not args.if_moved)))
    return 0
