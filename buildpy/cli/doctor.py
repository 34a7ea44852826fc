"""Check the compilers, GPUs, ninja and caches: those of the build folder, if it is configured. Fails on an error."""

import os
import textwrap
from argparse import ArgumentParser, Namespace

from buildpy.builddir import layout, settings
from buildpy.doctor.checks import examine
from buildpy.errors import UserError
from buildpy.settings.environment import from_environment


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    try:
        out = layout.find(args.build_dir)
    except UserError:
        if args.build_dir != ".":
            raise
        out = ""
    if out:
        print(f"With the settings of {out}:")
    status = 0
    for finding in examine(settings.load(out) if out else from_environment(os.environ)):
        first, *rest = finding.text.split("\n")
        if finding.hint:
            rest.append(f"hint: {finding.hint}")
        print(f"{finding.level:<8}{finding.subject:<9}{first}", flush=True)
        for line in rest:
            print(textwrap.fill(line, 120, initial_indent=" " * 17, subsequent_indent=" " * 19, break_on_hyphens=False))
        if finding.level == "error":
            status = 1
    return status
