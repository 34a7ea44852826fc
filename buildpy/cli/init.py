"""Write a small CUDA or HIP project, with a library, a test and a benchmark. No file is ever replaced."""

import shlex
from argparse import ArgumentParser, Namespace

from buildpy import new_project


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="by default this folder")
    parser.add_argument("--python", action="store_true", help="write a Python package for pip to install")
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--cuda", dest="language", action="store_const", const="cuda", help="the default")
    choice("--hip", dest="language", action="store_const", const="hip", help="the default if there is no nvcc")


def main(args: Namespace) -> int:
    for path in new_project.write_project(
        args.folder, args.language or new_project.installed_language(), is_package=args.python
    ):
        print(f"Wrote {path}")
    enter = f"cd {shlex.quote(args.folder)} && " if args.folder != "." else ""
    if args.python:
        print(f"Next: {enter}pip install -e . && python -m unittest discover tests")
    else:
        print(f"Next: {enter}buildpy configure && ninja && buildpy test && buildpy bench")
    return 0
