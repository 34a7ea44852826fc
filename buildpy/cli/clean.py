"""Remove what ninja built, and nothing else. The settings stay."""

from argparse import ArgumentParser, Namespace

from buildpy.store import made, settings


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    made.clean(settings.open_folder(args.build_dir)[0])
    return 0
