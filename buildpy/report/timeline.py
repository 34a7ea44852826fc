"""Reads from ninja's log which steps ran, when, and for how long, and finds the critical path."""

import heapq
import os
from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from buildpy.builddir import history
from buildpy.builddir.folder import Folder
from buildpy.builddir.history import CLOCK_STEP, History, Log
from buildpy.errors import UserError
from buildpy.graph.actions import AnyStep, Compile, Part


class Span(Struct, eq=False):
    """The last run of one action."""

    action: Compile | AnyStep
    name: str  # a compile's sources, from the project's root; else the output
    targets: list[str]
    seconds: float  # spent working
    held: float  # spent waiting for memory
    memory: int  # the peak; 0 if it was not measured
    start: float = 0  # seconds into the last build
    lane: int = 0

    @property
    def output(self) -> str:
        return self.action.output.path

    @property
    def kind(self) -> str:
        if isinstance(self.action, Compile):
            return self.action.role or self.action.flags.rule
        return self.action.rule

    @property
    def archs(self) -> list[str]:
        if isinstance(self.action, Part):
            return [self.action.side] if self.action.side else []
        return [str(arch) for arch in self.action.output.archs] if self.is_compile else []

    @property
    def end(self) -> float:
        return self.start + self.held + self.seconds

    @property
    def is_compile(self) -> bool:
        return isinstance(self.action, Compile) and bool(self.action.role)


class Timeline(Struct):
    every: list[Span]  # each step of the plan that has ever run
    last: list[Span]  # those of the last build, by start
    began: float  # when that was, as time.time() gives it
    budget: int  # its memory budget, if `buildpy build` ran it
    cores: int
    cpu: float  # the seconds that its steps worked, if `buildpy build` has measured them
    checking: float = 0  # the seconds that its steps waited for the checks of unity batches
    failed: bool = False  # the last `buildpy build`, after which nothing has been built


def read(folder: Folder) -> Timeline:
    past, log = history.load(folder.layout), history.read_log(folder.layout)
    every = _spans(folder, past, log)
    if not every:
        raise UserError(f"nothing has been built in {folder.layout.ninja_dir}", hint="run `buildpy build` or `ninja`")
    # ninja may log an output's time, which for some steps is that of another file or of an earlier run.
    dated = [span for span in every if isinstance(span.action, Compile) or not span.action.KEEPS_OLD_TIME] or every
    newest = max((log.steps[span.output] for span in dated), key=lambda logged: logged.stamp)
    began = newest.stamp - (newest.start if log.stamps_start else newest.end) * 1_000_000
    # A last build in which every step failed has logged nothing.
    is_ours = bool(past.began) and past.began[0] - CLOCK_STEP <= newest.stamp <= past.ended
    runs = past.began if is_ours else [began]
    last = []
    for span in every:
        logged = log.steps[span.output]
        if run := bisect_right(runs, logged.stamp + CLOCK_STEP):
            span.start = (runs[run - 1] - runs[0]) / 1e9 + logged.start / 1000
            last.append(span)
    last.sort(key=lambda span: span.start)
    _assign_lanes(last)
    ours = past if is_ours else History()
    cores = ours.cores or min(len(os.sched_getaffinity(0)), max(span.lane for span in last) + 1)  # as with ninja -j1
    failed = past.failed and newest.stamp <= past.ended
    return Timeline(every, last, runs[0] / 1e9, ours.budget, cores, ours.cpu, ours.checking, failed)


def _spans(folder: Folder, past: History, log: Log) -> list[Span]:
    graph = folder.graph()
    users: dict[str, list[str]] = {}
    for name, node in graph.nodes.items():
        for output in graph.outputs_of(node):
            users.setdefault(output, []).append(name)
    spans = []
    actions: dict[str, Compile | AnyStep] = {**graph.jobs, **graph.steps}
    for output, action in actions.items():
        if logged := log.steps.get(output):
            record = past.steps.get(output, history.Record(0))
            held = record.held if record.stamp == logged.stamp else 0
            seconds = max((logged.end - logged.start) / 1000 - held, 0)
            sources = (action.members or action.inputs) if isinstance(action, Compile) else ()
            name = " + ".join(os.path.relpath(folder.paths.absolute(each), folder.root) for each in sources) or output
            spans.append(Span(action, name, users[output], seconds, held, record.memory))
    return spans


def _assign_lanes(spans: Sequence[Span]) -> None:
    """Give each span the lowest lane that is free while it runs."""
    free: list[int] = []
    busy: list[tuple[float, int]] = []
    for span in spans:
        while busy and busy[0][0] <= span.start + 1e-6:
            heapq.heappush(free, heapq.heappop(busy)[1])
        span.lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (span.end, span.lane))


def critical_path(spans: Sequence[Span]) -> list[Span]:
    """The chain of steps, each needing the one before, with the most work in it: no number of cores beats it."""
    best: dict[str, tuple[float, Span]] = {}
    before: dict[Span, Span | None] = {}
    for span in sorted(spans, key=lambda span: (span.start, span.end)):
        reads = span.action.reads if isinstance(span.action, Part) else ()
        ready = (best[path] for path in (*span.action.inputs, *span.action.after, *reads) if path in best)
        seconds, before[span] = max(ready, key=lambda each: each[0], default=(0.0, None))
        best.update(dict.fromkeys(span.action.outputs, (seconds + span.seconds, span)))
    path = []
    at: Span | None = max(best.values(), key=lambda each: each[0])[1]
    while at:
        path.append(at)
        at = before[at]
    return path[::-1]
