"""What build.ninja runs for a `command` target."""

from argparse import ArgumentParser, Namespace

from buildpy.prepare import generator
from buildpy.store import files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job")
    parser.add_argument("record")


def main(args: Namespace) -> int:
    generator.run(files.load(args.job, generator.Job), args.record)
    return 0
