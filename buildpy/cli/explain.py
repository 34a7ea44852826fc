"""Say why a target, a group or a file is in or out: which line decided, its archs, and why it is built again."""

from argparse import ArgumentParser, Namespace

from buildpy.run.due import steps_due
from buildpy.run.explain import explain
from buildpy.run.folder import Folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME|FILE", help="targets, groups or files")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    folder.warn_if_stale()
    plan, due = folder.plan(), steps_due(folder, None)
    print("\n\n".join("\n".join(explain(plan, folder.root, name, due)) for name in args.names))
    return 0
