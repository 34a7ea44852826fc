"""Sets `buildpy build --memory` beside the best fixed number of jobs that fits the same memory."""

import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import generate
from benchmarks.measure import Sample, race, run
from benchmarks.table import Row, megabytes, seconds, within
from benchmarks.tools import BUILDPY, builds

BUDGET = 1 << 30
JOBS = 16


def rows(root: Path, sources: int, rounds: int) -> Iterator[Row]:
    build = builds(generate.hungry(sources).write(root))["buildpy"]
    peaks = Counter[str]()

    def from_clean(*argv: str) -> Sample:
        shutil.rmtree(build.folder / "obj", ignore_errors=True)
        return run(argv, build.folder, watch=True)

    def fixed(jobs: int) -> Sample:
        return from_clean("ninja", f"-j{jobs}")

    def budgeted(name: str) -> Sample:
        if name == "first build":
            build.configure()  # a new folder, with no records
        sample = from_clean(*BUILDPY, "build", f"-j{JOBS}", "--memory", f"{BUDGET >> 20}M")
        peaks[name] = max(peaks[name], sample.memory)
        return sample

    build.configure()
    free = fixed(JOBS)
    fitting: dict[int, float] = {}
    for jobs in range(2, JOBS + 1):
        if (sample := fixed(jobs)).memory > BUDGET:
            break
        fitting[jobs] = sample.seconds
    rivals = {f"ninja -j{jobs}": partial(fixed, jobs) for jobs in sorted(fitting, key=fitting.__getitem__)[:2] or [1]}
    ours = {name: partial(budgeted, name) for name in ("first build", "with records")}
    times = race({**ours, **rivals}, rounds)
    best = min(rivals, key=times.__getitem__)
    for name in ours:
        work = f"`build -j{JOBS} --memory {BUDGET >> 30}G`, {sources} sources, {name}"
        beside, ratio = f"`ninja -j{JOBS}`: {megabytes(free.memory)}", f"{peaks[name] / free.memory:.2f} of it"
        yield Row(work, megabytes(peaks[name]), beside, ratio, f"at most {megabytes(BUDGET)}", peaks[name] <= BUDGET)
        beside = f"`{best}`, the best that fits: {seconds(times[best])}"
        yield within("", seconds(times[name]), beside, times[name] / times[best], 1.25)
