"""What build.ninja runs before it links objects that have different archs."""

from argparse import ArgumentParser, Namespace

from buildpy.run.objects.check import check
from buildpy.store import files
from buildpy.store.objects import Linked


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linked")
    parser.add_argument("passed")


def main(args: Namespace) -> int:
    check(files.load(args.linked, Linked))
    files.write(args.passed, b"")
    return 0
