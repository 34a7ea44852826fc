"""Say why a target, a group or a file is in or out: which line decided, its archs, and what would bring it back."""

from argparse import ArgumentParser, Namespace

from buildpy.run.explain import explain
from buildpy.run.folder import Folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME|FILE")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    folder.warn_if_stale()
    plan = folder.plan()
    print("\n\n".join("\n".join(explain(plan, folder.root, name)) for name in args.names))
    return 0
