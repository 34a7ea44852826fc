"""Renders a build's timeline as an HTML page, or as a trace for Perfetto."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import msgspec
from msgspec import Struct

from buildpy import own_templates
from buildpy.binaries import device_code
from buildpy.builddir.files import load_cache, signature
from buildpy.builddir.folder import Folder
from buildpy.builddir.results import SWEEP, Benchmarks, Kernel
from buildpy.errors import count as counted
from buildpy.graph.actions import HOST, Command, Compile, Embed, Part
from buildpy.report import bound
from buildpy.report.timeline import Span, Timeline, critical_path
from buildpy.testing import compare
from buildpy.testing.ranking import rankings
from buildpy.toolchains.languages import GPU_LANGUAGES

MAX_COMPILES, MAX_KERNELS = 12, 2000


class Style(Struct, frozen=True, order=True):
    title: str
    css: str


class Total(Struct):
    name: str = ""
    compiles: int = 0
    seconds: float = 0
    size: int = 0


def page(folder: Folder, timeline: Timeline, kernels: Sequence[tuple[str, Kernel]] = ()) -> bytes:
    sweep = load_cache(folder.layout.state(SWEEP), Benchmarks)
    last, compiles = timeline.last, [span for span in timeline.every if span.is_compile]
    length = max(max(span.end for span in last), 0.001)
    critical = critical_path(last)
    text = own_templates.render(
        "report.html.j2",
        plan=folder.plan(),
        when=time.strftime("%Y-%m-%d %H:%M", time.localtime(timeline.began)),
        timeline=timeline,
        length=length,
        ticks=_ticks(length),
        critical=critical,
        verdict=verdict(timeline),
        on_path=set(critical),
        slowest=sorted(compiles, key=lambda span: -span.seconds)[:MAX_COMPILES],
        hungriest=sorted((span for span in compiles if span.memory), key=lambda span: -span.memory)[:MAX_COMPILES],
        targets=_by_target(folder, timeline.every),
        archs=_by_arch(folder, compiles),
        legend=[(style.title, style.css) for style in sorted(set(map(_style, last)))],
        kernels=kernels[:MAX_KERNELS],
        kernel_count=len(kernels),
        sweep=sweep,
        rankings=rankings(sweep) if sweep else {},
        short_time=compare.duration,
        style=_style,
        duration=_duration,
        size=_size,
    )
    return text.encode(errors="replace")


def verdict(timeline: Timeline) -> str:
    """How far the last build was from its bound, and why."""
    if timeline.failed:
        return "The last build failed or was stopped, so it has no bound. The steps are those that last ended well."
    found = bound.of(timeline)
    shared = f"{_duration(found.work)} of work on {counted(found.cores, 'core')}"
    set_by = (
        shared if found.work / found.cores >= found.longest_seconds else f"its longest step, {_named(found.longest)}"
    )
    text = f"The last build took {_duration(found.length)}, {found.excess:.0%} over its bound of"
    text += f" {_duration(found.seconds)}, which is set by {set_by}."
    if timeline.checking:
        text += f" Its steps waited {_duration(timeline.checking)} for the checks of unity batches."
    if (blamed := found.blamed) and found.excess >= 0.005:
        text += f" Most of the {'other ' * bool(timeline.checking)}idle time fell on {_named(blamed)},"
        text += f" which started at {_duration(blamed.start)} and took {_duration(blamed.seconds)}."
    return text


def _named(span: Span) -> str:
    if isinstance(span.action, Part):
        return f"{span.name} for {span.action.side}" if span.action.side else f"the bundle of {span.name}"
    return span.name if span.is_compile else f"the {span.kind.replace('_', ' ')} step of {span.action.output.owner}"


def trace(timeline: Timeline) -> bytes:
    """In the Trace Event format, which Perfetto and chrome://tracing open."""
    critical = set(critical_path(timeline.last))
    events = []
    for span in timeline.last:
        facts = {"output": span.output, "targets": span.targets, "archs": span.archs, "critical": span in critical}
        if span.memory:
            facts["memory"] = span.memory
        start, middle, end = (round(moment * 1e6) for moment in (span.start, span.start + span.held, span.end))
        common = {"ph": "X", "pid": 1, "tid": span.lane + 1}
        if span.held:
            events.append({**common, "name": "held for memory", "cat": "held", "ts": start, "dur": middle - start})
        events.append({**common, "name": span.name, "cat": span.kind, "ts": middle, "dur": end - middle, "args": facts})
    return msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ms"}) + b"\n"


def _style(span: Span) -> Style:
    if span.kind in GPU_LANGUAGES:
        return Style(GPU_LANGUAGES[span.kind].title, f"gpu{list(GPU_LANGUAGES).index(span.kind)}")
    if span.is_compile:
        return Style("C and C++", "host")
    return Style("command", "command") if isinstance(span.action, Command | Embed) else Style("link", "link")


def _by_target(folder: Folder, spans: Sequence[Span]) -> list[Total]:
    totals: dict[str, Total] = defaultdict(Total)
    objects = folder.graph().compiles
    for span in spans:
        for name in span.targets:
            total = totals[name]
            total.compiles += 1 if span.output in objects else 0
            total.seconds += span.seconds / len(span.targets)
    planned = folder.plan().targets
    for name, total in totals.items():
        paths = (f"{folder.layout.out}/{output}" for output in planned[name].outputs)
        total.name, total.size = name, sum(_bytes(path) for path in paths if not os.path.islink(path))
    return sorted(totals.values(), key=lambda total: -total.seconds)


def _by_arch(folder: Folder, compiles: Sequence[Span]) -> list[Total]:
    totals: dict[str, Total] = {}
    for span in compiles:
        path = os.path.join(folder.layout.ninja_dir, span.output)
        archs = span.archs or [HOST]
        if isinstance(span.action, Part):  # the host side's object holds the other sides too
            sizes = {span.action.side: _bytes(path) if span.action.flags.archs else 0}
        elif span.archs and isinstance(span.action, Compile) and not span.action.flags.binary:
            sizes = dict(device_code.sizes(path, span.action.output.archs))
        else:  # a host object, or device code by itself
            sizes = dict.fromkeys(archs, _bytes(path) // len(archs))
        for arch in archs:
            total = totals.setdefault(arch, Total(arch))
            total.compiles += 1
            total.seconds += span.seconds / len(archs)
            total.size += sizes.get(arch, 0)
    return sorted(totals.values(), key=lambda total: -total.seconds)


def _bytes(path: str) -> int:
    return (signature(path) or (0, 0))[1]


def _ticks(length: float) -> list[float]:
    """Up to ten round times for the axis."""
    steps = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
    step = next((each for each in steps if length / each <= 10), 0) or next(
        each for each in count(3600, 3600) if length / each <= 10
    )
    return [number * step for number in range(10) if number * step < length * 0.96]


def _duration(seconds: float) -> str:
    if seconds >= 60:
        minutes, rest = divmod(round(seconds), 60)
        return f"{minutes // 60} h {minutes % 60:02} min" if minutes >= 60 else f"{minutes} min {rest:02} s"
    return f"{seconds:.1f} s" if seconds >= 1 or not seconds else f"{seconds * 1000:.0f} ms"


def _size(size: int) -> str:
    if size >= 1 << 30:
        return f"{size / (1 << 30):.1f} GB"
    if size >= 10 << 20:
        return f"{size / (1 << 20):.0f} MB"
    return f"{size / (1 << 20):.1f} MB" if size >= 1 << 20 else f"{size / 1024:.1f} kB"
