"""Gives `--preset` its meaning for every command: the build folder, configured with that preset."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress

from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import RECIPE_NAME
from buildpy.errors import UserError
from buildpy.settings import presets

_CONFIGURE_NOTHING = ("configure", "fetch", "clean", "init", "import", "doctor", "schema", "completion")


def use_preset(command: str, args: Namespace) -> None:
    source = getattr(args, "source", None) or getattr(args, "source_flag", None)
    root = source or "."
    if not source and (args.build_dir or not os.path.isfile(RECIPE_NAME)):
        with suppress(UserError):
            root = Folder(args.build_dir or ".").root
    root = os.path.realpath(os.path.dirname(root) if os.path.isfile(root) else root)
    if args.build_dir is None:
        args.build_dir = presets.folder_of(presets.read(root, args.preset), root) if args.preset else "."
    if command in _CONFIGURE_NOTHING:
        if command in ("configure", "fetch") and not source:
            args.source = root
        return
    if args.preset and getattr(args, "timings", None) == []:  # they also decide the shards
        args.timings = presets.timings_of(presets.read(root, args.preset), root)
    with suppress(UserError):
        if Folder(args.build_dir).settings.preset == (args.preset or None):
            return
    if getattr(args, "no_build", False):
        raise UserError(
            f"{args.build_dir} is not configured with the preset '{args.preset}'", hint="leave out --no-build"
        )

    from buildpy.cli.configure import summarize
    from buildpy.configuring.pipeline import configure_folder
    from buildpy.settings.request import Request

    with redirect_stdout(sys.stderr):
        summarize(configure_folder(args.build_dir, Request(source=root, preset=args.preset, is_by_user=True)))
