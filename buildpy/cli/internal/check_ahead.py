"""What `buildpy build` runs for a unity batch before it starts ninja. It splits the batch if its sources clash."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir import batches, files, settings
from buildpy.building.jobserver import Slots
from buildpy.errors import describe
from buildpy.staleness import watcher
from buildpy.unity.check import Divider


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job")
    parser.add_argument("tokens", type=int)


def main(args: Namespace) -> int:
    (layout, _), job = settings.open_folder(args.build_dir), files.load(args.job, batches.Job)
    if batches.passed(layout, job) is not None:
        return 0
    with watcher.watching(layout, dict(os.environ)) as (variables, _):
        is_watched = os.path.isfile(layout.state(watcher.LIBRARY))
        divider = Divider(job, variables if is_watched else {}, Slots(args.tokens).one)
    if divider.broken:  # the build will say what is wrong, and the batch may be fine once that is mended
        return 0
    verdict = divider.verdict(layout)
    for part in (each for each in verdict.parts if len(each) > 1):
        batches.note_passed(layout, job, part, divider.roles(part), b"".join(divider.logs[each] for each in part))
    if len(verdict.parts) > 1:
        batches.split_now(layout, verdict.parts)
        print(describe("note", f"a unity batch is split: {verdict.reason}"))
    return 0
