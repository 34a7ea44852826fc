"""What build.ninja runs before it links objects that have different archs."""

from argparse import ArgumentParser, Namespace
from functools import partial

from buildpy.binaries.check_link import check
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Linked
from buildpy.cli.internal.sources import sources_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linked")
    parser.add_argument("passed")


def main(args: Namespace) -> int:
    check(files.load(args.linked, Linked), partial(sources_of, args.build_dir))
    files.write(args.passed, b"")
    return 0
