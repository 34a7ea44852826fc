"""Build and install the targets that have `install:`, with their headers and packages. DESTDIR is honoured."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.errors import UserError
from buildpy.prepare import freshness
from buildpy.run import install
from buildpy.run.building.build import build
from buildpy.run.folder import Folder


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prefix", metavar="DIR", help="where to install; by default configure's --prefix, or /usr/local")
    add("--component", action="append", default=[], metavar="NAME", help="install only this; may be repeated")
    add("--no-build", action="store_true", help="install what is built already")


def main(args: Namespace) -> int:
    if args.prefix == "":
        raise UserError("the prefix is empty", hint="name a folder")
    folder = Folder(args.build_dir)
    if not args.no_build and not freshness.is_current(folder.layout) and (status := build(folder, ["build.ninja"])):
        return status
    stored = install.load(folder.layout)
    names = install.chosen(stored, args.component)
    if not args.no_build and (status := build(folder, names)):
        return status
    prefix = os.path.abspath(os.path.expanduser(args.prefix or folder.settings.prefix))
    if staging := os.environ.get("DESTDIR"):
        prefix = os.path.abspath(staging).rstrip("/") + prefix
    for path, written in install.install_into(prefix, folder.layout, stored, names):
        print(f"{'Installed' if written else 'Unchanged'} {path}")
    return 0
