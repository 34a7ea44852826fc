"""Checks unity batches before ninja starts, so that one which clashes is split before any core has work to lose."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from buildpy.builddir import batches
from buildpy.builddir.paths import Paths
from buildpy.building import jobserver
from buildpy.graph.actions import Compile
from buildpy.own_paths import own_command
from buildpy.staleness.watcher import step_name


def check(due: Sequence[Compile], paths: Paths, jobs: int | None, make: jobserver.Parent | None, memory: int) -> None:
    """Each batch is split, or is left a note that it has passed, so that its step need not check it again."""
    jobs = jobs or (make.jobs if make else len(os.sched_getaffinity(0)))
    width = max(min(jobs, memory // (max(each.flags.memory for each in due) or 1)), 1)
    if make:
        with make.borrowed(width) as allowed:
            _run(due, paths, allowed)
    else:
        _run(due, paths, width)


def _run(due: Sequence[Compile], paths: Paths, width: int) -> None:
    """The slots go to the batches first. As those end, the others preprocess their sources side by side."""
    with jobserver.shared(width) as pipe:
        slots = jobserver.Slots(pipe)

        def run(batch: Compile) -> None:
            argv = [
                *own_command(),
                "_check_ahead",
                paths.state(batches.job_name(step_name(batch.output.path))),
                str(pipe),
            ]
            with slots.one():  # if this fails, so does the batch's own step, which then says why
                subprocess.run(argv, cwd=paths.layout.ninja_dir, stderr=subprocess.DEVNULL, pass_fds=[pipe])

        pool = ThreadPoolExecutor(width)
        try:
            list(pool.map(run, sorted(due, key=lambda each: -len(each.members))))
        finally:
            pool.shutdown(cancel_futures=True)
