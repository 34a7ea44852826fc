"""Build and run benchmarks one at a time, gather their results into one file, and compare them with earlier ones."""

import math
import os
import signal
import sys
from argparse import ArgumentParser, Namespace

import msgspec
from msgspec.structs import replace

from buildpy.affected import since
from buildpy.builddir import files
from buildpy.builddir.results import BENCHMARKS, SWEEP, Benchmark, Benchmarks
from buildpy.builddir.runs import Run
from buildpy.cli import runs, shared
from buildpy.errors import UserError, describe
from buildpy.graph.unit import DEV
from buildpy.kinds import BENCHMARK
from buildpy.system.destination import Destination
from buildpy.testing import bench, progress
from buildpy.testing.runner import Result, interrupted_by

TAKES_ARGUMENTS = True


def add_arguments(parser: ArgumentParser) -> None:
    runs.add_arguments(parser, "benchmarks")
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help=f"where to write the results; by default {BENCHMARKS} in the output folder",
    )
    add("--rank", action="store_true", help="go on past those that fail, and list the rest fastest first")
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
    hint = "--compare takes a file that `buildpy bench` wrote"
    old = files.load(args.compare, Benchmarks, hint) if args.compare else None
    named = Destination(args.output) if args.output and not args.list else None
    chosen = runs.SelectedRuns(args, BENCHMARK)
    if args.list:
        return chosen.list_names()
    if not args.rank and (status := chosen.build()):
        return status
    layout, plan = chosen.folder.layout, chosen.plan
    if plan.build_type == DEV:
        cause = f"this is a {DEV} build, whose code is not optimized, so its times say little of a release"
        print(describe("warning", cause, hint="configure with --build-type release"), file=sys.stderr)
    revision = since.revision(chosen.folder.root)
    new = Benchmarks(revision=revision, archs=plan.archs, build_type=plan.build_type, gpu=None, benchmarks=[])
    destination, status = named or Destination(f"{layout.out}/{BENCHMARKS}", files.MARK), 1
    is_baseline = old is not None and destination.is_same_as(args.compare)
    other = Destination(f"{layout.out}/new-{os.path.basename(destination.path)}", files.MARK) if is_baseline else None
    try:
        if args.rank:
            status = _sweep(chosen, args, new)
        else:
            summaries = [_measure(chosen, run, args.repetitions, new)[0] for run in chosen.runs]
            status = progress.conclude(summaries, BENCHMARK, strict=args.strict)
    except KeyboardInterrupt:
        if not args.rank:
            raise
        status = 130
        new.unmeasured |= {run.name: "interrupted" for run in _left(chosen.runs, new)}

    from buildpy.testing import compare

    if args.rank:
        compare.show_ranked(new)
    if not new.benchmarks:
        return status
    if old and not compare.compare(old, new, args.threshold / 100):
        status = status or 1
    elif not old and not args.rank:
        compare.show(new)
    # Only a run that passes, and that asks to, replaces its baseline.
    if old and other:
        if not status and named and (whole := compare.renewed(old, new)):
            new = whole
        else:
            destination = other
    destination.write(msgspec.json.encode(new) + b"\n")
    print(f"The results are in {destination.path}")
    return status


def _measure(
    chosen: runs.SelectedRuns, run: Run, repetitions: int, into: Benchmarks
) -> tuple[Result, Benchmark | None]:
    layout = chosen.folder.layout
    path, program = layout.state("framework.json"), f"{layout.out}/{run.program}"
    is_printed = bool(run.expect and run.expect.time)
    framework = bench.framework_of(program) if os.path.isfile(program) and not is_printed else "none"
    repeats = bench.runs_for(replace(run, gpus=math.ceil(run.gpus)), framework, path, repetitions)
    results: list[Result] = []
    progress.watch(chosen.runner, repeats, 1, results, stops_at_failure=True)
    summary = next((result for result in results if result.status != "passed"), results[0])
    if summary.status == "passed":
        try:
            into.benchmarks.append(measured := bench.gather(results, framework, path))
            into.gpu = into.gpu or measured.gpu
            return summary, measured
        except UserError as error:
            print(error)
            summary.status, summary.reason = "failed", error.cause
    return summary, None


def _sweep(chosen: runs.SelectedRuns, args: Namespace, into: Benchmarks) -> int:
    from buildpy.kernels import sweep

    folder, targets = chosen.folder, list(dict.fromkeys(run.target for run in chosen.runs))
    unbuilt = {} if args.no_build or not targets else sweep.build_each(folder, targets)
    into.unmeasured = {run.name: unbuilt[run.target] for run in chosen.runs if run.target in unbuilt}
    figures, output = sweep.Figures(folder), args.output or f"{folder.layout.out}/{BENCHMARKS}"
    # Saved as it goes, as a sweep may be killed. A baseline or a pipe waits for the end.
    saves = not args.compare and (
        not os.path.lexists(output) or (os.path.isfile(output) and not os.path.islink(output))
    )
    with interrupted_by(signal.SIGTERM, signal.SIGHUP):
        for number, run in enumerate(left := _left(chosen.runs, into), 1):
            print(f"Variant {number} of {len(left)}", flush=True)
            summary, measured = _measure(chosen, run, args.repetitions, into)
            if measured:
                figures.add_to(measured, run.target, summary.gpus)
            else:
                last = summary.output(1000).strip().rpartition("\n")[2][:120]
                into.unmeasured[run.name] = f"{summary.status}: {summary.reason}" + (f": {last}" if last else "")
            if into.benchmarks:
                files.save(folder.layout.state(SWEEP), into)
                if saves:
                    Destination(output, b"" if args.output else files.MARK).write(msgspec.json.encode(into) + b"\n")
    if not into.benchmarks:
        print("error: no benchmark could be measured", file=sys.stderr)
    return int(not into.benchmarks or (args.strict and bool(into.unmeasured)))


def _left(every: list[Run], results: Benchmarks) -> list[Run]:
    done = {*results.unmeasured, *(each.name for each in results.benchmarks)}
    return [run for run in every if run.name not in done]
