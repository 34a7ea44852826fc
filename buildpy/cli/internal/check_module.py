"""What build.ninja runs on a Python module that it has just linked. One that could not be imported is removed."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import owned
from buildpy.python.check_module import check


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("module")


def main(args: Namespace) -> int:
    try:
        check(args.module, args.build_dir)
    except BaseException:
        owned.remove(args.module)
        raise
    return 0
