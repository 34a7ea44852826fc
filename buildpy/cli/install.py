"""Build and install the targets that have `install:`, with their headers and packages. DESTDIR is honoured."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir import lock
from buildpy.builddir.folder import Folder
from buildpy.building.build import build
from buildpy.cli import shared
from buildpy.errors import UserError
from buildpy.install import installer


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prefix", metavar="DIR", help="where to install; by default configure's --prefix, or /usr/local")
    add("--component", action="append", default=[], metavar="NAME", help="install only this; may be repeated")
    add("--no-build", action="store_true", help="install what is built already")


def main(args: Namespace) -> int:
    if args.prefix == "":
        raise UserError("the prefix is empty", hint="name a folder")
    folder = Folder(args.build_dir)
    if args.no_build:  # then the folder may be another user's, or read-only
        return _install(folder, args)
    with lock.held(folder.layout, "install"):
        return _install(shared.up_to_date(args.build_dir), args)


def _install(folder: Folder, args: Namespace) -> int:
    stored = installer.load(folder.layout)
    names = installer.chosen(stored, args.component)
    if not args.no_build and (status := build(folder, names)):
        return status
    prefix = os.path.abspath(os.path.expanduser(args.prefix or folder.settings.prefix))
    staging = os.path.abspath(os.environ.get("DESTDIR") or "/").rstrip("/")
    for path, written in installer.install_into(prefix, staging, folder, stored, names):
        print(f"{'Installed' if written else 'Unchanged'} {path}")
    return 0
