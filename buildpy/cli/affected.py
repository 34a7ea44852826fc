"""Print the targets that a change can reach, one a line. Uncommitted edits count, and nothing need be built."""

from argparse import ArgumentParser, Namespace

from buildpy.cli import selecting
from buildpy.run.changes.affected import affected


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since", required=True, metavar="REV", help="the git revision to compare the files on disk with"
    )


def main(args: Namespace) -> int:
    print("".join(f"{name}\n" for name in affected(selecting.up_to_date(args.build_dir), args.since)), end="")
    return 0
