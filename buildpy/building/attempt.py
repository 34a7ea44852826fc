"""Runs ninja once, and pauses, resumes or kills its jobs to stay within a budget of memory."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from msgspec import Struct

from buildpy.building.budget import Job, MemoryEstimates, decide
from buildpy.building.output import OutputRelay
from buildpy.building.processes import Processes

# Seconds between two samples of memory. A compiler can grow by a gigabyte a second.
FAST_POLL, SLOW_POLL = 0.015, 0.05
GRACE = 5  # seconds that the jobs get to end after an interrupt


class Outcome(Struct):
    status: int = 0
    interrupted: int = 0  # the signal
    jobs: dict[str, Job] = {}  # by output
    failures: dict[str, bool] = {}  # by output: whether the step ran out of memory
    most_running: int = 0


def attempt(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    outputs: Mapping[str, str],
    needs: MemoryEstimates,
    budget: int,
    on_count: Callable[[int], None],
) -> Outcome:
    """Run ninja to its end. `on_count` is called at each sample with the number of running jobs."""
    outcome = Outcome()
    with _noting_signals(outcome), closing(OutputRelay()) as relay:
        ninja = subprocess.Popen(argv, cwd=cwd, env=env, stdout=relay.inlet, start_new_session=True)
        with closing(Processes(ninja.pid, outputs)) as processes:
            try:
                _keep_within_budget(ninja, processes, relay, outcome, needs, budget, on_count)
            finally:
                if ninja.poll() is None:
                    _stop(ninja, processes, outcome.interrupted or signal.SIGTERM)
            outcome.jobs.update({job.output: job for job in processes.jobs.values()})
        while relay.pump(0):
            pass
        outcome.failures = relay.failures()
    outcome.status = 128 - ninja.returncode if ninja.returncode < 0 else ninja.returncode
    return outcome


def _keep_within_budget(
    ninja: "subprocess.Popen[bytes]",
    processes: Processes,
    relay: OutputRelay,
    outcome: Outcome,
    needs: MemoryEstimates,
    budget: int,
    on_count: Callable[[int], None],
) -> None:
    last, pause = time.monotonic(), FAST_POLL
    while ninja.poll() is None and not outcome.interrupted:
        relay.pump(max(last + pause - time.monotonic(), 0.001))
        now = time.monotonic()
        if now < last + pause:
            continue
        for job in processes.sample():
            outcome.jobs[job.output] = job
            if job.output and job.peak and not job.evicted:
                needs.learn(job.output, job.peak)
        jobs = list(processes.jobs.values())
        for job in jobs:
            if job.paused:
                job.paused_seconds += now - last
        room = budget - processes.overhead
        if victim := decide(jobs, needs, room):
            processes.evict(victim)
        processes.apply()
        running = sum(not job.paused for job in jobs)
        outcome.most_running = max(outcome.most_running, running)
        on_count(running)
        has_room = jobs and running == len(jobs) and room - sum(job.memory for job in jobs) > len(jobs) << 29
        last, pause = now, SLOW_POLL if has_room else FAST_POLL


def _stop(ninja: "subprocess.Popen[bytes]", processes: Processes, number: int) -> None:
    """Stop the build. ninja passes the signal on, waits for its jobs, and removes their half-written outputs."""
    os.killpg(ninja.pid, number)  # a step that has the console is in its group
    processes.interrupt(number)
    try:
        ninja.wait(GRACE)
    except subprocess.TimeoutExpired:
        processes.sample()
        processes.interrupt(signal.SIGKILL)
        try:
            ninja.wait(GRACE)
        except subprocess.TimeoutExpired:
            ninja.kill()
            ninja.wait()


@contextmanager
def _noting_signals(outcome: Outcome) -> Iterator[None]:
    def note(number: int, _: object) -> None:
        outcome.interrupted = number

    heeded = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
