"""Download the externals that need it, into a cache that all projects share. Takes configure's arguments."""

from argparse import Namespace

from buildpy.cli.configure import add_arguments, request_of
from buildpy.configuring.pipeline import fetch_externals

__all__ = ["add_arguments", "main"]


def main(args: Namespace) -> int:
    args.fetch = True
    lines = fetch_externals(args.build_dir, request_of(args))
    print("\n".join(lines) or "The recipes have nothing to download.")
    return 0
