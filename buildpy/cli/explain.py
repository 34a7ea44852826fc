"""Say why a target, a group or a file is in or out: which line decided, its archs, and why it is built again."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir.folder import Folder
from buildpy.configuring.freshness import warn_if_stale
from buildpy.explain.decisions import explain
from buildpy.explain.due import steps_due


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME|FILE", help="targets, groups or files")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    warn_if_stale(folder)
    plan, due = folder.plan(), steps_due(folder, None)
    print("\n\n".join("\n".join(explain(plan, folder.root, name, due)) for name in args.names))
    return 0
