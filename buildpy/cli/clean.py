"""Remove what ninja built, and nothing else. The settings stay."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import lock, made, settings


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    layout, _ = settings.open_folder(args.build_dir)
    with lock.held(layout, "clean"):
        made.clean(layout)
    return 0
