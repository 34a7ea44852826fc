"""What build.ninja runs when a batch of a unity build does not compile."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir.batches import SPLITS
from buildpy.builddir.folder import Folder
from buildpy.building.split_batches import blamed_sources, short_names
from buildpy.errors import describe


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("object")


def main(args: Namespace) -> int:
    if os.environ.get(SPLITS):
        return 0
    folder = Folder(args.build_dir)
    batch, paths = folder.graph().compiles[args.object], folder.paths
    if sources := blamed_sources(batch, paths):
        hint = f"if it compiles alone, keep {short_names(sources, 99)} out with `unity: false`"
    else:
        hint = "keep those that include the header above out with `unity: false`"
    cause = f"{short_names(batch.members, 99)} were compiled as one file"
    print(describe("note", cause, hint=f"{hint}; or run `buildpy build`, which splits the batch"))
    return 0
