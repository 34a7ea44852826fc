"""Write the targets and their deps as DOT or Mermaid. Skipped targets are dashed."""

from argparse import ArgumentParser, Namespace

from buildpy.run import graph
from buildpy.run.folder import Folder

_FORMATS = {"dot": graph.dot, "mermaid": graph.mermaid}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME|GROUP", help="draw only these, and what they need")
    parser.add_argument("--format", choices=list(_FORMATS), default="dot", type=str.lower, help="dot by default")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    folder.warn_if_stale()
    print("\n".join(_FORMATS[args.format](graph.reached(folder.plan(), args.names))))
    return 0
