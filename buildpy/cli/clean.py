"""Remove what ninja built, and nothing else. The settings stay."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import lock
from buildpy.builddir.folder import Folder
from buildpy.building.clean import clean


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    with lock.held(folder.layout, "clean"):
        clean(folder)
    return 0
