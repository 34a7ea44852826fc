"""What build.ninja runs before it links objects that have different archs."""

from argparse import ArgumentParser, Namespace

from buildpy.binaries.check_link import check
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Linked
from buildpy.toolchains.views import Views


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linked")
    parser.add_argument("passed")


def main(args: Namespace) -> int:
    check(files.load(args.linked, Linked), Views(args.build_dir).sources)
    files.write(args.passed, b"")
    return 0
