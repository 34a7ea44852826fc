"""Decides which jobs may run within an amount of memory. It touches no process."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from msgspec import Struct

from buildpy.builddir.history import Record, family
from buildpy.graph.actions import Compile

MARGIN = 1.1  # over a recorded peak, which sampling may have missed
GROWTH = 1.5  # what a job that has passed its expected need is given to grow into
FULL = 0.97  # of the budget
STRIDE = 16 << 20  # what a job may grow by between two looks
LINK = 32 << 20  # for a step that is not a compile, and has no record
FADE = 0.8  # of a guess, for each peer that ends. Slow, as the first to end are the smallest
NEAR = 0.8  # of its recorded peak: a compile that got so far has had that peak
PEERS = 16  # a compile with no record is judged by this many of the latest in its language


class Job(Struct, eq=False):
    """One of ninja's commands, with all its processes."""

    output: str  # empty for a command that names none, which is counted but never held
    memory: int = 0
    peak: int = 0
    admitted: bool = False
    held: bool = False
    held_seconds: float = 0
    evicted: bool = False
    humps: list[int] = []  # the peaks that it has come down from, as each program of a compiler ends
    rising: int = 0  # the peak since then

    def measure(self, memory: int) -> None:
        if memory < self.rising // 2:
            self.humps.append(self.rising)
            self.rising = 0
        self.memory, self.peak, self.rising = memory, max(self.peak, memory), max(self.rising, memory)

    def after_peak(self, peak: int = 0) -> int:
        """The most that it has taken since it came down from near `peak`, by default its own; 0 if it has not."""
        for at, hump in enumerate(self.humps):
            if hump >= (peak or self.peak) * NEAR:
                return max([1, self.rising, *self.humps[at + 1 :]])
        return 0


class Needs:
    """The memory that each step is expected to need.

    It uses the best estimate at hand: the step's recorded peak, then its source's peak under other flags or the
    recipe's `memory` key, then the peaks of its peers, which are the other compiles in its language.
    """

    def __init__(self, compiles: Mapping[str, Compile], records: Mapping[str, Record]) -> None:
        self._compiles = compiles
        self._peaks: dict[str, int] = {}
        self._peers: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=PEERS))
        self._later = {output: record.later for output, record in records.items() if record.later}
        for output, record in records.items():
            self.learn(output, record.memory)

    def learn(self, output: str, peak: int) -> None:
        self._peaks[output] = self._peaks[family(output)] = peak
        if step := self._compiles.get(output):
            self._peers[step.flags.language].append(peak // step.flags.threads)

    def known(self, output: str) -> int | None:
        step = self._compiles.get(output)
        stated = step.flags.memory if step and step.flags.memory_is_stated else 0
        if output in self._peaks:
            return int(self._peaks[output] * MARGIN)
        return max(stated, int(self._peaks.get(family(output), 0) * MARGIN)) or (None if step else LINK)

    def of(self, job: Job, *, is_first: bool) -> int:
        """The first job must be able to finish while the others wait, so where nothing is known it gets more."""
        if job.output in self._later:  # reserving the peak for a compile's whole life would waste most of the memory
            later = int(self._later[job.output] * MARGIN) + STRIDE
            if 0 < job.after_peak(self._peaks[job.output]) <= later:
                return later
        need = self.known(job.output)
        if need is None:
            flags = self._compiles[job.output].flags
            peers = self._peers[flags.language]
            guess = int(flags.memory * FADE ** len(peers))
            need = max(int(max(peers, default=0) * flags.threads * MARGIN), guess if is_first else guess // 2)
        return need if job.peak <= need else max(job.peak, int(job.memory * GROWTH))


def decide(jobs: Sequence[Job], needs: Needs, room: int) -> Job | None:
    """Set which of `jobs`, given oldest first, are held. Returns one that must give its memory back, if any.

    A job runs if what it may still grow by is free. One always runs, so the build never stands still.
    """
    free, margins = room - sum(job.memory for job in jobs), 0
    spare = free - int(room * (1 - FULL))  # what is left when those that run are at their expected peaks
    overflowing = spare < 0
    ranked = sorted((job for job in jobs if job.output and not job.evicted), key=lambda job: not job.admitted)
    for job in ranked:
        is_first = job is ranked[0]
        need = needs.of(job, is_first=is_first)
        growth = max(need - job.memory, 0)
        # Margins keep new jobs out. Those that are in may use them up, or each arrival's few pages would stop one.
        margin = min(need - int(need / MARGIN), growth)
        usable = free + margins + margin if job.admitted else free
        job.held = not is_first and growth > usable
        job.admitted |= not job.held
        if job.admitted:  # one that was stopped half-way keeps its place ahead of new ones
            free, margins = free - growth, margins + margin
        if not job.held:
            spare -= growth if is_first else growth - margin
    # A compile is at its peak for only a part of its time, so the next in line gets on with its work in what is left.
    if spare > STRIDE and (next_in_line := next((job for job in ranked if job.held), None)):
        next_in_line.held = False
    # Holding a job frees nothing. The youngest that holds a real share loses the least work.
    large = [job for job in ranked[1:] if job.memory > room // 20]
    return large[-1] if overflowing and large and not any(job.evicted for job in jobs) else None
