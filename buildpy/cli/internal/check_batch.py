"""What build.ninja runs before it compiles a unity batch. It fails if a source would not mean what it means alone."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir import batches, files, owned, settings
from buildpy.errors import describe
from buildpy.graph.actions import BATCH_PARTS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("version", help="of the rules; a new one has every batch checked again")
    parser.add_argument("job")
    parser.add_argument("object")
    parser.add_argument("watching", nargs="*", help="the watcher's variables, as NAME=VALUE")


def main(args: Namespace) -> int:
    owned.remove(args.object + BATCH_PARTS)
    (layout, _), job = settings.open_folder(args.build_dir), files.load(args.job, batches.Job)
    watching = dict(word.split("=", 1) for word in args.watching)
    if os.environ.get(batches.SPLITS) and (log := batches.passed(layout, job)) is not None:
        _count_as_read(log, watching)
        return 0

    from buildpy.unity.check import Divider

    divider = Divider(job, watching)
    _count_as_read(b"".join(divider.logs.values()), watching)
    if len((verdict := divider.verdict(layout)).parts) == 1:
        return 0
    files.save(args.object + BATCH_PARTS, verdict)
    print(describe("note", verdict.reason))
    return 1


def _count_as_read(log: bytes, watching: dict[str, str]) -> None:
    """What the check read, this step has read."""
    with open(watching.get("BUILDPY_WATCH", os.devnull), "ab") as file:
        file.write(log)
