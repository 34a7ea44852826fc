"""Sets up one run of ninja for `buildpy build`: its manifest, pools and jobserver.

It retries steps that ran out of memory.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psutil
from msgspec import Struct

from buildpy.builddir import batches, files, history
from buildpy.builddir.folder import Folder
from buildpy.builddir.history import CLOCK_STEP, Record
from buildpy.building import jobserver
from buildpy.building.attempt import Outcome, attempt
from buildpy.building.budget import GROWTH, MemoryEstimates
from buildpy.errors import count, describe, some
from buildpy.graph.actions import NATIVE, DeviceLink, Embed, Link
from buildpy.graph.model import Graph
from buildpy.ninja import manifest, order, pools
from buildpy.ninja.pools import Pool
from buildpy.ninja.program import version_of
from buildpy.staleness.watcher import step_name
from buildpy.system import memory as machine
from buildpy.system.size import show_size
from buildpy.toolchains import caches, registry
from buildpy.toolchains.languages import LANGUAGES

MANIFEST = "scheduled.ninja"
KEEP_GOING = "-k0"


def memory_budget(asked: int | None) -> int:
    return asked or min(machine.available(), psutil.virtual_memory().available) * 9 // 10


class Effort(Struct):
    """What one `buildpy build` has done so far, in all its runs of ninja and of the checks ahead of it."""

    began: list[int] = []  # when each run did, in nanoseconds
    cpu: float = 0  # seconds
    checking: float = 0  # the seconds by the clock that no step ran, as unity batches were being checked

    @contextmanager
    def counting(self) -> Iterator[None]:
        self.began.append(time.time_ns())
        before = os.times()
        yield
        after = os.times()
        self.cpu += after.children_user + after.children_system - before.children_user - before.children_system


class Supervisor:
    def __init__(
        self,
        folder: Folder,
        graph: Graph,
        program: str,
        goals: Sequence[str],
        due: Sequence[str],
        budget: int,
        args: Sequence[str],
        effort: Effort,
    ) -> None:
        """`program` is ninja, and `due` holds the outputs that are out of date."""
        self._layout, self._ninja, self._goals, self._args = folder.layout, program, goals, args
        self._graph, self._paths, self._due, self._budget = graph, folder.paths, set(due), budget
        self.failed: list[str] = []  # the outputs of the steps that failed in the end
        self._outputs = {*self._graph.jobs, *self._graph.steps}
        self._history = history.load(self._layout)
        self._effort = effort
        launchers = list(filter(None, folder.settings.launchers.values()))
        behind = caches.caches_in(list(folder.settings.compiler_paths.values()))
        self._cached = bool(launchers or behind)
        # Such a launcher hands the compile to a server, where it can be neither measured nor paused.
        self._runs_in_server = caches.SCCACHE in behind or any(
            caches.caches_in(each) != {caches.CCACHE} for each in launchers
        )
        version, numbers = version_of(program)
        self._is_client = numbers >= (1, 13)  # from then on, ninja takes its jobs from a jobserver
        self._thread_sharing: dict[str, str] = {}  # variables that make the compilers' threads take jobserver tokens
        ways = [flags for flags in {each.flags for each in graph.compiles.values()} if flags.archs]
        # The ninja of PyPI's 1.11 wheel warns of a jobserver, so it gets one only where threads would crowd the cores.
        if not self._runs_in_server and (
            "jobserver" not in version or self._is_client or any(f.threads > 1 for f in ways)
        ):
            for language in {flags.language for flags in ways if not flags.language.startswith(NATIVE)}:
                path = folder.settings.compiler_paths[language]
                tool = registry.toolchain_for(LANGUAGES[language], path)
                self._thread_sharing |= tool.jobserver_environment(path, [flags.args for flags in ways])

    def run(self, jobs: int | None, make: jobserver.Parent | None) -> int:
        """Build, and return the exit status."""
        jobs = jobs or (make.jobs if make else len(os.sched_getaffinity(0)) + 1)
        while True:
            if make and not (self._is_client and jobs == make.jobs):
                with make.borrowed(jobs) as allowed:
                    outcome = self._attempt(allowed, None)
            else:
                outcome = self._attempt(jobs, make)
            self.failed = []
            if outcome.interrupted == signal.SIGINT:
                raise KeyboardInterrupt
            if outcome.interrupted:
                return 128 + outcome.interrupted
            evicted = [output for output, job in outcome.jobs.items() if job.evicted and output in outcome.failures]
            killed = [
                output
                for output, out_of_memory in outcome.failures.items()
                if out_of_memory and output in self._outputs and output not in evicted
            ]
            broken = [output for output in outcome.failures if output not in (*evicted, *killed)]
            self.failed = broken or killed
            if not outcome.status or not (evicted or killed) or (broken and KEEP_GOING not in self._args):
                return outcome.status
            if killed and jobs == 1:
                hint = "free some memory, ask for fewer archs, or split the source"
                say("error", f"{self._named(killed)} ran out of memory with nothing beside it", hint)
                return outcome.status
            if evicted:
                say("note", f"{self._named(evicted)} outgrew the budget; trying again with fewer jobs beside it")
            if killed:
                jobs = max(min(outcome.most_running, jobs) // 2, 1)
                say("note", f"{self._named(killed)} was killed for memory; trying again with {count(jobs, 'job')}")

    def _attempt(self, jobs: int, make: jobserver.Parent | None) -> Outcome:
        layout, needs = self._layout, MemoryEstimates(self._graph.jobs, self._history.steps)
        copy, more_goals = self._write_manifest(self._pools(needs, jobs))
        argv = [self._ninja, "-f", copy, *([] if make else [f"-j{jobs}"]), *self._args]  # -j turns its client off
        with jobserver.serve(jobs) as server, self._effort.counting():
            if make:  # the compilers would see make's pipe, so their threads take no tokens
                sharing = {"MAKEFLAGS": make.makeflags}
            else:
                sharing = {**self._thread_sharing, "MAKEFLAGS": server.makeflags if self._thread_sharing else ""}
            env = {**os.environ, **sharing, batches.SPLITS: "1"}
            env["BUILDPY_LINK_MAKEFLAGS"] = ""  # for the rule in templates/link.ninja.j2
            argv += ["--", *more_goals, *self._goals]
            outcome = attempt(argv, layout.ninja_dir, env, self._pausable(), needs, self._budget, server.lend)
        self._record(outcome, jobs)
        return outcome

    def _pausable(self) -> dict[str, str]:
        """The output of each step that runs a compiler here, by the step's name. Only these are paused for memory."""
        links = (path for path, step in self._graph.steps.items() if isinstance(step, Link | DeviceLink | Embed))
        return {} if self._runs_in_server else {step_name(output): output for output in (*self._graph.jobs, *links)}

    def _write_manifest(self, pool_of: dict[str, Pool]) -> tuple[str, list[str]]:
        """Write a manifest with this run's own pools and order. Returns its path, and goals to put before the user's.

        Pools and order are not part of any command, so switching between this and build.ninja rebuilds nothing.
        """
        compiles = order.longest_first(self._graph, self._paths, self._due)
        lines, goals = manifest.actions(self._graph, self._paths, compiles, pool_of), []
        if due := [each.output.path for each in compiles if each.output.path in self._due]:
            edges, end = order.priority_chain(due, self._paths)
            lines.append(edges)
            goals.append(end)
        files.write(self._layout.state(MANIFEST), os.fsencode("".join(lines)))
        return self._paths.state(MANIFEST), goals

    def _pools(self, needs: MemoryEstimates, jobs: int) -> dict[str, Pool]:
        if self._runs_in_server:
            return pools.by_memory(self._graph, self._budget, jobs)
        # Pausing jobs is what keeps the budget. These pools only stop ninja from filling its slots with paused jobs.
        chosen = {}
        for output, each in self._graph.jobs.items():
            need = needs.known(output)
            wanted = self._budget // (need or each.flags.memory // 4 or 1) + 1  # those that fit, and the next in line
            depth = min(wanted if wanted < 8 else 1 << (wanted - 1).bit_length(), jobs)
            chosen[output] = Pool(f"run_{depth}", depth)
        return chosen

    def _record(self, outcome: Outcome, jobs: int) -> None:
        past, log, began = self._history, history.read_log(self._layout), self._effort.began
        done = {output: each for output, each in log.steps.items() if each.stamp >= began[-1] - CLOCK_STEP}
        for output, job in outcome.jobs.items():
            if not output:
                continue
            before = past.steps[output].memory if output in past.steps else 0
            if logged := done.get(output):
                # A cache's hit says nothing of what the next miss will need.
                peak = max(job.peak, before) if self._cached else job.peak
                seconds = max((logged.end - logged.start) / 1000 - job.paused_seconds, 0.001)
                later = job.after_peak() if peak == job.peak else 0
                past.steps[output] = Record(peak, round(seconds, 3), round(job.paused_seconds, 3), logged.stamp, later)
                if job.peak > self._budget:
                    cause = f"{self._named([output])} alone took {show_size(job.peak)}, more than the budget"
                    say("warning", cause, "raise --memory, ask for fewer archs, or split the source")
            elif job.evicted or outcome.failures.get(output):
                past.steps[output] = Record(int(max(job.peak, before) * GROWTH))
        if done or outcome.failures:
            past.began, past.ended, past.budget = began, time.time_ns(), self._budget
            past.failed, past.checking = bool(outcome.status), round(self._effort.checking, 3)
            past.cores = jobs if self._runs_in_server else min(jobs, len(os.sched_getaffinity(0)))
            past.cpu = 0 if self._runs_in_server else round(self._effort.cpu, 3)
            past.steps = {
                output: record
                for output, record in past.steps.items()
                if output in self._outputs or output in log.steps
            }
            files.save(self._layout.state(history.NAME), past)

    def _named(self, outputs: Sequence[str]) -> str:
        jobs = self._graph.jobs
        return some(dict.fromkeys(jobs[output].source if output in jobs else output for output in outputs), 3)


def say(level: str, text: str, hint: str = "") -> None:
    print(describe(level, text, hint=hint), file=sys.stderr, flush=True)
