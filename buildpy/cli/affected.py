"""Print the targets that a change can reach, one a line. Uncommitted edits count, and nothing need be built."""

from argparse import ArgumentParser, Namespace

from buildpy.affected.targets import affected
from buildpy.cli import shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since", required=True, metavar="REV", help="the git revision to compare the files on disk with"
    )


def main(args: Namespace) -> int:
    print("".join(f"{name}\n" for name in affected(shared.up_to_date(args.build_dir), args.since)), end="")
    return 0
