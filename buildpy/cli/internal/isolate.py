"""What build.ninja runs on an object that is linked with code for other archs."""

from argparse import ArgumentParser, Namespace

from buildpy.binaries.isolate import isolate


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("source", "registration", "object", "output", "report"):
        parser.add_argument(name)


def main(args: Namespace) -> int:
    isolate(args.source, args.registration, args.object, args.output, args.report)
    return 0
