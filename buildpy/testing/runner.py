"""Runs tests and benchmarks in parallel, each on GPUs that can run it, and each in a process group of its own."""

import math
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote

from msgspec import Struct

from buildpy.builddir import owned
from buildpy.builddir.layout import Layout
from buildpy.builddir.runs import Run, Runs
from buildpy.errors import count
from buildpy.gpu.arch import parse_arch, runs_on
from buildpy.kinds import TEST
from buildpy.staleness import watcher
from buildpy.system import gpus
from buildpy.system.gpus import Gpu
from buildpy.testing import reads
from buildpy.testing.launchers import Launcher
from buildpy.testing.start import RunPreparer
from buildpy.testing.verdict import judge

GRACE = 2  # seconds between SIGTERM and SIGKILL
MAX_OUTPUT = 1 << 20


class Result(Struct):
    run: Run
    status: str  # passed, failed or skipped
    reason: str = ""
    seconds: float = 0
    log: str = ""
    gpus: Sequence[Gpu] = ()

    def output(self, limit: int = MAX_OUTPUT) -> str:
        """The end of what the program printed."""
        if not os.path.isfile(self.log):  # it never started, or it removed its own log
            return ""
        with open(self.log, "rb") as file:
            cut = file.seek(max(os.path.getsize(self.log) - limit, 0))
            text = file.read().decode(errors="replace")
        return f"[the first {cut:,} bytes are in {self.log}]\n{text}" if cut else text


class GpuPool:
    def __init__(self, present: list[Gpu]) -> None:
        self._free = dict.fromkeys(present, 1.0)

    def refusal(self, run: Run) -> str:
        """Why this machine can never give a run its GPUs. Empty if it can."""
        if run.is_gpu_optional or not run.gpus or self._can_ever_run(run):
            return ""
        needs = count(math.ceil(run.gpus), "GPU") + (f" that can run {', '.join(run.archs)}" if run.archs else "")
        visible = ", ".join(f"{gpu.name} ({gpu.arch})" for gpu in self._free)
        return f"needs {needs}; " + (f"visible: {visible}" if visible else "no GPU is visible")

    def take(self, run: Run) -> list[Gpu] | None:
        chosen = self._pick(run, self._free) if run.gpus else []
        if chosen is None and run.is_gpu_optional and not self._can_ever_run(run):
            return []
        for gpu in chosen or ():
            self._free[gpu] -= min(run.gpus, 1)
        return chosen

    def _can_ever_run(self, run: Run) -> bool:
        return bool(self._pick(run, dict.fromkeys(self._free, 1.0)))

    def give_back(self, run: Run, taken: Sequence[Gpu]) -> None:
        for gpu in taken:
            self._free[gpu] += min(run.gpus, 1)

    @staticmethod
    def _pick(run: Run, free: dict[Gpu, float]) -> list[Gpu] | None:
        archs = [parse_arch(arch) for arch in run.archs]
        able = [gpu for gpu in free if not archs or any(runs_on(arch, gpu.arch) for arch in archs)]
        # The fullest first, so that fractions leave whole GPUs free.
        able = sorted((gpu for gpu in able if free[gpu] >= min(run.gpus, 1) - 1e-9), key=free.__getitem__)
        for variable in dict.fromkeys(gpu.variable for gpu in able):
            if len(same := [gpu for gpu in able if gpu.variable == variable]) >= run.gpus:
                return same[: math.ceil(run.gpus)]
        return None


class Runner:
    def __init__(self, out: str, stored: Runs, launcher: Launcher | None = None, timeout: float | None = None) -> None:
        self.is_under_a_tool = bool(launcher and launcher.is_tool)  # a profiler or a sanitizer
        self._starter = RunPreparer(out, stored, launcher, keeps_launcher_here=self.is_under_a_tool)
        self._out, self._timeout = out, timeout
        self._running: dict[subprocess.Popen[bytes], Run] = {}
        self._finished: queue.Queue[tuple[subprocess.Popen[bytes], Result]] = queue.Queue()
        self._logs: dict[str, int] = {}
        self._unfinished: Counter[str] = Counter()
        self._not_passed: dict[str, str] = {}  # the status, by name
        self._layout = Layout(out, out)
        # Watch what scripts read, but not under a launcher or an emulator, which may not accept a preloaded library.
        self._watches = not launcher and not stored.cpu and watcher.is_usable(self._layout)

    def run_all(self, runs: Sequence[Run], jobs: int, on_start: Callable[[Run], None]) -> Generator[Result, None, None]:
        """Yields each result as it comes. However this ends, no process that it started is left."""
        self._unfinished = Counter(run.name for run in runs)
        with closing(self._results(runs, jobs, on_start)) as results:
            for result in results:
                self._unfinished[result.run.name] -= 1
                if result.status != "passed":
                    self._not_passed[result.run.name] = result.status
                yield result

    def _results(
        self, runs: Sequence[Run], jobs: int, on_start: Callable[[Run], None]
    ) -> Generator[Result, None, None]:
        pool = GpuPool(gpus.visible() if any(run.gpus for run in runs) else [])
        waiting = []
        for run in runs:
            if verdict := self._starter.verdict_without_start(run):
                yield Result(run, *verdict)
            elif reason := pool.refusal(run):
                yield Result(run, "skipped", reason)
            else:
                waiting.append(run)
        try:
            with interrupted_by(signal.SIGTERM, signal.SIGHUP):
                while waiting or self._running:
                    for run in list(waiting):
                        if len(self._running) >= jobs:
                            break
                        if any(self._unfinished[name] for name in (*run.after, *run.follows)):
                            continue
                        if name := next((name for name in run.after if name in self._not_passed), None):
                            waiting.remove(run)
                            yield Result(run, self._not_passed[name], f"comes after {name}, which did not pass")
                        # Repeats take turns: a test may use a fixed file or port.
                        elif run not in self._running.values() and (taken := pool.take(run)) is not None:
                            waiting.remove(run)
                            on_start(run)
                            if failure := self._start(run, taken):
                                pool.give_back(run, taken)
                                yield failure
                    if self._running:
                        process, result = self._finished.get()
                        del self._running[process]
                        pool.give_back(result.run, result.gpus)
                        yield result
        finally:
            _end_groups(list(self._running))

    def _start(self, run: Run, taken: list[Gpu]) -> Result | None:
        name = quote(run.name, safe="")[:200]
        turn = self._logs[name] = self._logs.get(name, 0) + 1
        log = f"{self._out}/logs/{name}.{turn}.log" if turn > 1 else f"{self._out}/logs/{name}.log"
        os.makedirs(os.path.dirname(log), exist_ok=True)
        environment, watch = self._starter.environment(run) | gpus.environment_for(taken), ExitStack()
        try:
            if self._watches and run.script and run.kind == TEST and not run.needs and not run.launcher:
                environment = watch.enter_context(reads.watching(self._layout, run.name, environment))
            # A file, not a pipe: a child that outlives the test would hold a pipe open.
            owned.remove(log)
            with open(log, "xb") as file:
                process = subprocess.Popen(
                    self._starter.command(run),
                    cwd=self._starter.prepare_folder(run),
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        except OSError as error:
            watch.close()
            return Result(run, "failed", f"cannot start: {error.filename}: {error.strerror}")
        self._running[process] = run
        threading.Thread(
            target=self._wait, args=[process, Result(run, "failed", log=log, gpus=taken), watch], daemon=True
        ).start()
        return None

    def _wait(self, process: subprocess.Popen[bytes], result: Result, watch: ExitStack) -> None:
        limit, began = self._timeout or (None if self.is_under_a_tool else result.run.timeout), time.monotonic()
        try:
            status = process.wait(limit or None)
        except subprocess.TimeoutExpired:
            status, result.reason = None, f"timed out after {limit:g} s"
        result.seconds = time.monotonic() - began
        _end_groups([process])
        with suppress(ValueError):  # a process that was killed may have left half a line
            watch.close()
        if status is not None:
            result.status, result.reason = judge(result.run.expect, status, lambda: result.output(sys.maxsize))
        self._finished.put((process, result))


def _end_groups(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + GRACE
    for kind in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, kind)
        for process in processes:
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):  # a second Ctrl-C only hurries this
                process.wait(max(deadline - time.monotonic(), 0.1))


@contextmanager
def interrupted_by(*kinds: signal.Signals) -> Iterator[None]:
    """A CI system cancels a job with SIGTERM; that must clean up as Ctrl-C does."""
    before = [signal.signal(kind, signal.default_int_handler) for kind in kinds]
    try:
        yield
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)
