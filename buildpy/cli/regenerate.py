"""What build.ninja runs when something that it watches has a new time."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.prepare import freshness
from buildpy.store import settings


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    layout, _ = settings.open_folder(args.build_dir)
    # Touched first, so that an edit made during the check is seen next time. Editors that save by renaming come here.
    before = os.stat(layout.manifest)
    freshness.mark_current(layout, tell_log=False)
    if freshness.is_current(layout):
        return 0
    os.utime(layout.manifest, ns=(before.st_atime_ns, before.st_mtime_ns))

    from buildpy.cli.configure import keep_to_exit, summarize
    from buildpy.pipeline import configure_folder
    from buildpy.prepare.settings import Request

    summarize(keep_to_exit(configure_folder(layout.ninja_dir, Request(), for_ninja=True)))
    return 0
