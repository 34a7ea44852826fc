"""Build and run tests, each on a GPU that can run it. One that finds none is skipped, and a run of no test fails."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter

from buildpy.builddir import files, timings
from buildpy.builddir.results import FAILED, Failed
from buildpy.cli import runs, shared
from buildpy.errors import UserError
from buildpy.kinds import TEST
from buildpy.system.destination import Destination
from buildpy.testing import progress
from buildpy.testing.runner import Result

TAKES_ARGUMENTS = True


def add_arguments(parser: ArgumentParser) -> None:
    runs.add_arguments(parser, "tests")
    add = parser.add_argument
    add(
        "-j",
        dest="jobs",
        type=shared.positive,
        metavar="N",
        help="tests and build jobs at once; by default one for each core",
    )
    add("--junit", metavar="FILE", help="write the results as JUnit XML")
    add("--rerun-failed", action="store_true", help="only those that failed when they last ran")
    add("--repeat", type=shared.positive, default=1, metavar="N", help="run each N times")


def main(args: Namespace) -> int:
    if args.junit and os.path.isdir(args.junit):
        raise UserError(f"{args.junit} is a folder", hint="give --junit a file's name")
    report = Destination(args.junit) if args.junit and not args.list else None
    chosen = runs.SelectedRuns(args, TEST)
    layout = chosen.folder.layout
    failed = set((files.load_cache(layout.state(FAILED), Failed) or Failed(names=[])).names)
    if args.rerun_failed:
        chosen.keep([run for run in chosen.runs if run.name in failed])
    if args.list:
        return chosen.list_names()
    if report:
        report.discard()  # after a failed build, the last run's results must not be taken for this one's
    if status := chosen.build(args.jobs):
        return status
    if not args.no_build:
        timings.record_sources(chosen.folder.paths, chosen.folder.graph)
    results: list[Result] = []
    try:
        progress.watch(chosen.runner, chosen.runs * args.repeat, args.jobs or len(os.sched_getaffinity(0)), results)
    finally:
        ran = [result for result in results if result.status != "skipped"]
        failed = failed - {result.run.name for result in ran} | {r.run.name for r in ran if r.status == "failed"}
        files.save(layout.state(FAILED), Failed(names=sorted(failed)))
        timings.record(layout, tests={result.run.name: round(result.seconds, 3) for result in ran})
        if report:
            from buildpy.testing.junit import junit

            left = Counter(chosen.runs * args.repeat) - Counter(result.run for result in results)
            unfinished = [Result(run, "failed", "interrupted") for run in left.elements()]
            report.write(junit(chosen.plan.project, results + unfinished))
    return progress.conclude(results, TEST, strict=args.strict)
