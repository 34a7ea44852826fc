"""Build and run benchmarks one at a time, gather their results into one file, and compare them with earlier ones."""

import math
import os
import sys
from argparse import ArgumentParser, Namespace

import msgspec
from msgspec.structs import replace

from buildpy.cli import running, selecting
from buildpy.errors import UserError, describe
from buildpy.graph.unit import DEV
from buildpy.kinds import BENCHMARK
from buildpy.run.changes import git
from buildpy.run.testing import bench, progress
from buildpy.run.testing.runner import Result
from buildpy.store import files
from buildpy.store.deliver import Destination
from buildpy.store.results import BENCHMARKS, Benchmarks


def add_arguments(parser: ArgumentParser) -> None:
    running.add_arguments(parser, "benchmarks")
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help=f"where to write the results; by default {BENCHMARKS} in the output folder",
    )
    add("--compare", metavar="OLD.json", help="fail if a benchmark is slower than in these results")
    add("--threshold", type=float, default=5, metavar="PERCENT", help="the slowdown that still passes; 5 by default")
    add(
        "--repetitions",
        type=selecting.positive,
        default=5,
        metavar="N",
        help="samples of each benchmark, to measure the noise; 5 by default",
    )


def main(args: Namespace) -> int:
    old = (
        files.load(args.compare, Benchmarks, "--compare takes a file that `buildpy bench` wrote")
        if args.compare
        else None
    )
    named = Destination(args.output) if args.output and not args.list else None
    chosen = running.Chosen(args, BENCHMARK)
    if args.list:
        return chosen.list_names()
    if status := chosen.build():
        return status
    layout, plan = chosen.folder.layout, chosen.plan
    if plan.build_type == DEV:
        cause = f"this is a {DEV} build, whose code is not optimized, so its times say little of a release"
        print(describe("warning", cause, hint="configure with --build-type release"), file=sys.stderr)
    path = layout.state("framework.json")
    summaries, measured = [], []
    for run in chosen.runs:
        program = f"{layout.out}/{run.program}"
        framework = bench.framework_of(program) if os.path.isfile(program) else "none"
        results: list[Result] = []
        runs = bench.runs_for(replace(run, gpus=math.ceil(run.gpus)), framework, path, args.repetitions)
        progress.watch(chosen.runner, runs, 1, results)
        summaries.append(next((result for result in results if result.status != "passed"), results[0]))
        if summaries[-1].status == "passed":
            try:
                measured.append(bench.gather(results, framework, path))
            except UserError as error:
                print(error)
                summaries[-1].status = "failed"
    status = progress.conclude(summaries, BENCHMARK, strict=args.strict)
    if not measured:
        return status
    gpu = next((each.gpu for each in measured if each.gpu), None)
    revision = git.revision(chosen.folder.root)
    new = Benchmarks(revision=revision, archs=plan.archs, build_type=plan.build_type, gpu=gpu, benchmarks=measured)
    output = args.output or f"{layout.out}/{BENCHMARKS}"
    if old and not args.output and os.path.realpath(args.compare) == output:
        output = f"{layout.out}/new-{BENCHMARKS}"  # the baseline must outlive a slow run
    (named or Destination(output)).write(msgspec.json.encode(new) + b"\n")

    from buildpy.run.testing import compare

    if old:
        if not compare.compare(old, new, args.threshold / 100):
            status = 1
    else:
        compare.show(new)
    print(f"The results are in {output}")
    return status
