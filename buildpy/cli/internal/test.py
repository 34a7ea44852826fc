"""What ctest runs for a test that it cannot judge by itself. The exit status is the verdict."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace

from buildpy.builddir import files, layout, runs
from buildpy.builddir.folder import Folder
from buildpy.building.build import build
from buildpy.errors import UserError
from buildpy.testing.start import RunPreparer
from buildpy.testing.verdict import FAILED, PASSED, SKIPPED, judge

_STATUSES = {PASSED: 0, FAILED: 1, SKIPPED: runs.SKIP_STATUS}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name")


def main(args: Namespace) -> int:
    out = layout.find(args.build_dir)
    stored = files.load(f"{out}/{layout.STATE}/{runs.NAME}", runs.Runs)
    if os.path.realpath(stored.out) == out:  # ctest gives the real path of a folder that may be a link
        out = stored.out
    run = next((each for each in stored.runs if each.name == args.name), None)
    if run is None:
        raise UserError(f"there is no test '{args.name}'", hint="run `ninja`, and then ctest again")
    if run.made or run.needs:  # plain `ninja` builds nothing for these
        folder = Folder(out)
        if os.path.isfile(f"{folder.root}/{layout.RECIPE_NAME}") and (status := build(folder, [run.target])):
            return status
    starter = RunPreparer(out, stored)
    verdict, reason = starter.verdict_without_start(run) or _start(starter, run)
    if reason:
        print(f"{verdict}: {reason}")
    return _STATUSES[verdict]


def _start(starter: RunPreparer, run: runs.Run) -> tuple[str, str]:
    """Its output is passed on as it comes, so that ctest has it after a timeout too."""
    output = bytearray()
    with subprocess.Popen(
        starter.command(run),
        cwd=starter.prepare_folder(run),
        env=starter.environment(run),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for line in process.stdout or ():
            output += line
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return judge(run.expect, process.returncode, lambda: output.decode(errors="replace"))
