"""Build and run benchmarks one at a time, gather their results into one file, and compare them with earlier ones."""

import math
import os
import sys
from argparse import ArgumentParser, Namespace

import msgspec
from msgspec.structs import replace

from buildpy.affected import since
from buildpy.builddir import files
from buildpy.builddir.results import BENCHMARKS, Benchmarks
from buildpy.cli import runs, shared
from buildpy.errors import UserError, describe
from buildpy.graph.unit import DEV
from buildpy.kinds import BENCHMARK
from buildpy.system.destination import Destination
from buildpy.testing import bench, progress
from buildpy.testing.runner import Result


def add_arguments(parser: ArgumentParser) -> None:
    runs.add_arguments(parser, "benchmarks")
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
        type=shared.positive,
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
    chosen = runs.SelectedRuns(args, BENCHMARK)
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
        repeats = bench.runs_for(replace(run, gpus=math.ceil(run.gpus)), framework, path, args.repetitions)
        progress.watch(chosen.runner, repeats, 1, results)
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
    revision = since.revision(chosen.folder.root)
    new = Benchmarks(revision=revision, archs=plan.archs, build_type=plan.build_type, gpu=gpu, benchmarks=measured)

    from buildpy.testing import compare

    if not old:
        compare.show(new)
    elif not compare.compare(old, new, args.threshold / 100):
        status = 1
    output = args.output or f"{layout.out}/{BENCHMARKS}"
    is_baseline = old and os.path.isfile(output) and os.path.samefile(args.compare, output)
    if is_baseline and (status or not named):  # only a run that passes, and that asks to, replaces its baseline
        output, named = f"{layout.out}/new-{os.path.basename(output)}", None
    (named or Destination(output)).write(msgspec.json.encode(new) + b"\n")
    print(f"The results are in {output}")
    return status
