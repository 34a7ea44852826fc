"""Write the targets and their deps as DOT or Mermaid. Skipped targets are dashed."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir.folder import Folder
from buildpy.configuring.freshness import warn_if_stale
from buildpy.explain import diagram

_FORMATS = {"dot": diagram.dot, "mermaid": diagram.mermaid}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME|GROUP", help="draw only these, and what they need")
    parser.add_argument("--format", choices=list(_FORMATS), default="dot", type=str.lower, help="dot by default")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    warn_if_stale(folder)
    print("\n".join(_FORMATS[args.format](diagram.reached(folder.plan(), args.names))))
    return 0
