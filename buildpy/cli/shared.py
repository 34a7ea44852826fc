"""The arguments that commands share, and opening a build folder that is up to date."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from buildpy.builddir import layout, lock, timings
from buildpy.builddir.folder import Folder
from buildpy.builddir.results import Timings
from buildpy.configuring import freshness
from buildpy.errors import UserError, some


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_arguments(parser: ArgumentParser, what: str, names: str = "targets, groups or globs") -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=names)
    add("--since", metavar="REV", help=f"only the {what} that changes since this git revision can reach")
    add("--shard", metavar="I/N", help=f"only the I-th of N shares of the {what}, from 1")
    add("--timings", action="append", default=[], metavar="FILE", help="steer compiles and shards by a timings.json")


def add_kernel_filters(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--kernel", action="append", default=[], metavar="GLOB", help="only the kernels whose names fit")
    add("--arch", action="append", default=[], metavar="A", help="only these archs")


def no_kernel(sources: list[str]) -> UserError:
    hint = "a template has code only where it is used; and an #if may leave a kernel out for an arch"
    return UserError(f"there is no kernel in {some(dict.fromkeys(sources))}", hint=hint)


def up_to_date(build_dir: str, timed: Timings | None = None) -> Folder:
    """Open a build folder, configuring it first if it is new or stale, or has not had these timings."""
    folder = _current(build_dir)
    if not timed or not timed.sources:
        return folder
    with lock.held(folder.layout, "configure"):
        timings.adopt(folder.layout, timed)
    return _current(build_dir)


def _current(build_dir: str) -> Folder:
    try:
        layout.find(build_dir)
    except UserError:
        if not os.path.isfile(layout.RECIPE_NAME):
            above = (os.getcwd().rsplit("/", up)[0] for up in range(1, os.getcwd().count("/")))
            if build_dir == "." and (found := next((it for it in above if layout.has_mark(f"{it}/build.ninja")), None)):
                return _current(found)
            raise
    else:
        folder = Folder(build_dir)
        with lock.held(folder.layout, "configure"):  # so as not to judge a folder that another command is writing
            if freshness.is_current(folder.layout):
                return Folder(build_dir)
        if not os.path.isfile(f"{folder.root}/{layout.RECIPE_NAME}"):
            hint = "in a copied folder, use --no-build; if the sources have moved, run `buildpy configure SRC`"
            raise UserError(f"there is no {layout.RECIPE_NAME} in {folder.root}", hint=hint)
        build_dir = folder.layout.ninja_dir
        if folder.settings.python not in ("", sys.executable) and os.path.isfile(folder.settings.python):
            return _configured_by_its_own_python(folder)

    from contextlib import redirect_stdout

    from buildpy.cli.configure import summarize
    from buildpy.configuring.pipeline import configure_folder
    from buildpy.settings.request import Request

    with redirect_stdout(sys.stderr):  # standard output may be a list of names for a script
        summarize(configure_folder(build_dir, Request()))
    return Folder(build_dir)


def _configured_by_its_own_python(folder: Folder) -> Folder:
    """Configure with the Python that pip made the folder with, as this one may lack its packages."""
    import subprocess

    argv = [*folder.graph().variables["buildpy"], "_regenerate"]
    if subprocess.run(argv, cwd=folder.layout.ninja_dir, stdout=sys.stderr).returncode:
        raise UserError(f"{folder.settings.python} could not configure the folder")
    return Folder(folder.layout.ninja_dir)


def reached(folder: Folder, args: Namespace) -> set[str] | None:
    if args.since is None:
        return None
    from buildpy.affected.targets import affected

    return set(affected(folder, args.since))
