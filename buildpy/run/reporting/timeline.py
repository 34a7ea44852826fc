"""What ran in a build folder, when, and for how long."""

import heapq
import os
import re
from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.gpu.arch import Nvidia, parse_arch
from buildpy.run.folder import Folder
from buildpy.store import files, history, schedule
from buildpy.store.history import CLOCK_STEP, History, Log

# ninja logs the time of these rules' outputs, which may be that of another file or of an earlier run.
_UNDATED = ("command", "interface", "symlink")


class Span(Struct, eq=False):
    """The last run of one step."""

    output: str
    name: str  # a compile's source, from the project's root; else the output
    kind: str  # a compile's language; else the rule
    targets: list[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    seconds: float  # spent working
    held: float  # spent waiting for memory
    memory: int  # the peak; 0 if it was not measured
    archs: Sequence[str] = ()
    start: float = 0  # seconds into the last build
    lane: int = 0

    @property
    def end(self) -> float:
        return self.start + self.held + self.seconds

    @property
    def is_compile(self) -> bool:
        return self.kind in ("c", "cxx", "cuda", "hip")


class Timeline(Struct):
    every: list[Span]  # each step of the plan that has ever run
    last: list[Span]  # those of the last build, by start
    began: float  # when that was, as time.time() gives it
    budget: int  # its memory, if `buildpy build` ran it


def read(folder: Folder) -> Timeline:
    past, log = history.load(folder.layout), history.read_log(folder.layout)
    every = _spans(folder, past, log)
    if not every:
        raise UserError(f"nothing has been built in {folder.layout.ninja_dir}", hint="run `buildpy build` or `ninja`")
    dated = [span for span in every if span.kind not in _UNDATED] or every
    newest = max((log.steps[span.output] for span in dated), key=lambda logged: logged.stamp)
    began = newest.stamp - (newest.start if log.stamps_start else newest.end) * 1_000_000
    is_ours = bool(past.began) and newest.stamp <= past.ended
    runs = past.began if is_ours else [began]
    last = []
    for span in every:
        logged = log.steps[span.output]
        if run := bisect_right(runs, logged.stamp + CLOCK_STEP):
            span.start = (runs[run - 1] - runs[0]) / 1e9 + logged.start / 1000
            last.append(span)
    last.sort(key=lambda span: span.start)
    _assign_lanes(last)
    return Timeline(every, last, runs[0] / 1e9, past.budget if is_ours else 0)


def _spans(folder: Folder, past: History, log: Log) -> list[Span]:
    steps, plan = files.load(folder.layout.state(schedule.NAME), schedule.Schedule), folder.plan()
    owners: dict[str, list[str]] = {}
    for target, outputs in steps.targets.items():
        for output in outputs:
            owners.setdefault(output, []).append(target)
    archs = {(name, source.path): source.archs for name, each in plan.targets.items() for source in each.sources}

    def span(name: str, kind: str, inputs: Sequence[str], outputs: Sequence[str]) -> Span:
        output = outputs[0]
        logged, record = log.steps[output], past.steps.get(output, history.Record(0))
        held = record.held if record.stamp == logged.stamp else 0
        seconds = max((logged.end - logged.start) / 1000 - held, 0)
        return Span(output, name, kind, owners.get(output, []), inputs, outputs, seconds, held, record.memory)

    spans = []
    for output, step in steps.compiles.items():
        if output in log.steps:
            path = os.path.normpath(os.path.join(folder.layout.ninja_dir, step.source))
            made = span(os.path.relpath(path, folder.root), step.language, [step.source, *step.after], [output])
            spellings = (made.name, path, os.path.relpath(path, folder.layout.out))
            made.archs = next((archs[key] for each in spellings if (key := (made.targets[0], each)) in archs), ())
            if not output.endswith(".o"):
                made.archs = [name for name in made.archs if _is_image_for(output, name)]
            spans.append(made)
    for other in steps.steps:
        if other.outputs[0] in log.steps:
            spans.append(span(other.outputs[0], other.rule, [*other.inputs, *other.after], other.outputs))
    return spans


def _is_image_for(output: str, name: str) -> bool:
    """A cubin, PTX file or code object holds one of its source's archs, and is named for it."""
    arch = parse_arch(name)
    word = f"sm{arch.code}" if isinstance(arch, Nvidia) else arch.processor
    return word in re.split("[_.]", os.path.basename(output))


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
        ready = (best[path] for path in span.inputs if path in best)
        seconds, before[span] = max(ready, key=lambda each: each[0], default=(0.0, None))
        best.update(dict.fromkeys(span.outputs, (seconds + span.seconds, span)))
    path = []
    at: Span | None = max(best.values(), key=lambda each: each[0])[1]
    while at:
        path.append(at)
        at = before[at]
    return path[::-1]
