"""Times commands, and watches their memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

Command = Sequence[str | Path]
PATIENCE = 150  # seconds, after which a tool gets no further turn in a race


@dataclass
class Sample:
    seconds: float
    memory: int  # the most that the command and all its children held together; 0 unless watched
    output: str
    cpu: float = 0  # the seconds that it and all its children worked
    status: int = 0


def run(
    argv: Command, cwd: Path, env: Mapping[str, str] | None = None, *, watch: bool = False, may_fail: bool = False
) -> Sample:
    with tempfile.TemporaryFile() as log:
        peak, done = [0], threading.Event()
        start, worked = time.perf_counter(), _children_cpu()
        process = subprocess.Popen(argv, cwd=cwd, env={**os.environ, **(env or {})}, stdout=log, stderr=log)
        watcher = threading.Thread(target=_watch, args=(process.pid, peak, done), daemon=True)
        if watch:
            watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
        done.set()
        log.seek(0)
        output = log.read().decode(errors="replace")
    if process.returncode and not may_fail:
        sys.exit(f"{' '.join(map(str, argv))} failed in {cwd}:\n{output[-3000:]}")
    return Sample(seconds, peak[0], output, _children_cpu() - worked, process.returncode)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _watch(pid: int, peak: list[int], done: threading.Event) -> None:
    """Sums resident memory. What is mapped from files counts once for each program, as its processes share it."""
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        while not done.wait(0.03):
            private, shared = 0, dict[str, int]()
            for process in [top, *top.children(recursive=True)]:
                with suppress(psutil.Error):
                    name, held = process.name(), process.memory_info()
                    private += held.rss - held.shared
                    shared[name] = max(shared.get(name, 0), held.shared)
            peak[0] = max(peak[0], private + sum(shared.values()))


def race(entrants: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, float]:
    """The median seconds of each. They take turns, so that a busy moment falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, entrant in entrants.items():
            if sum(times[name]) < PATIENCE:
                times[name].append(entrant().seconds)
    return {name: statistics.median(each) for name, each in times.items()}
