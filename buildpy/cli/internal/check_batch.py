"""What build.ninja runs before it compiles a unity batch. It fails if a source would not mean what it means alone."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import files, owned
from buildpy.builddir.batches import Job, Parts
from buildpy.errors import describe, some
from buildpy.graph.actions import BATCH_PARTS
from buildpy.unity.check import Divider


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job")
    parser.add_argument("object")
    parser.add_argument("watching", nargs="*", help="the watcher's variables, as NAME=VALUE")


def main(args: Namespace) -> int:
    owned.remove(args.object + BATCH_PARTS)
    divider = Divider(files.load(args.job, Job), dict(word.split("=", 1) for word in args.watching))
    if len(parts := divider.divide()) == 1:
        return 0
    files.save(args.object + BATCH_PARTS, Parts(parts=parts, reason=some(divider.reasons, 3)))
    print(describe("note", some(divider.reasons, 3)))
    return 1
