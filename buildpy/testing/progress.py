"""Prints the results of tests and benchmarks as they come, and then their count, which decides the exit status."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing

from buildpy.builddir.runs import Run
from buildpy.testing.runner import Result, Runner


def watch(
    runner: Runner, runs: Sequence[Run], jobs: int, results: list[Result], *, stops_at_failure: bool = False
) -> None:
    """Run, adding to `results`, which therefore holds what had finished if the run is interrupted."""
    running: list[str] = []
    with ExitStack() as stack:
        live = None
        if sys.stdout.isatty():
            from rich.console import Console

            live = stack.enter_context(Console().status(""))

        def refresh() -> None:
            if live:
                from rich.text import Text

                live.update(
                    Text(f"{len(results)}/{len(runs)}  {', '.join(running)}", overflow="ellipsis", no_wrap=True)
                )

        def started(run: Run) -> None:
            running.append(run.name)
            refresh()

        for result in stack.enter_context(closing(runner.run_all(runs, jobs, started))):
            results.append(result)
            if result.run.name in running:
                running.remove(result.run.name)
            refresh()
            detail = "; ".join(filter(None, [result.reason, f"{result.seconds:.2f} s" if result.log else ""]))
            print(f"[{len(results)}/{len(runs)}] {result.status.upper():<7} {result.run.name} ({detail})", flush=True)
            if (result.status == "failed" or runner.is_under_a_tool) and (output := result.output().rstrip()):
                print(output, flush=True)
            if stops_at_failure and result.status != "passed":
                return


def conclude(results: Sequence[Result], kind: str, *, strict: bool) -> int:
    """Print the closing count, and return the exit status."""
    statuses = Counter(result.status for result in results)
    for name in dict.fromkeys(result.run.name for result in results if result.status == "failed"):
        print(f"failed: {name}")
    print(f"{statuses['passed']} passed, {statuses['failed']} failed, {statuses['skipped']} skipped", flush=True)
    problem = f"no {kind} ran" if statuses["skipped"] == len(results) else ""
    problem = problem or (f"--strict allows no skipped {kind}" if strict and statuses["skipped"] else "")
    if problem:
        print(f"error: {problem}", file=sys.stderr)
    return int(bool(problem or statuses["failed"]))
