"""Decides which jobs may run, and which must pause, to stay within an amount of memory. It touches no process."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from msgspec import Struct

from buildpy.builddir.history import Record, family
from buildpy.graph.actions import Compile

MARGIN = 1.1  # factor on a recorded peak, as sampling may have missed the true one
GROWTH = 1.5  # a job that exceeds its estimate is expected to grow by this factor
FULL_FRACTION = 0.97  # the budget counts as full at this fraction
GROWTH_PER_SAMPLE = 16 << 20  # bytes that a job may grow by between two samples
LINK_MEMORY = 32 << 20  # the estimate for a step that is not a compile and has no record
# Shrink a guess by this factor as each similar compile finishes. It is slow, as small compiles finish first.
GUESS_DECAY = 0.8
NEAR_PEAK = 0.8  # reaching this fraction of the recorded peak counts as reaching the peak
PEERS = 16  # a compile with no record is estimated from this many recent ones in its language


class Job(Struct, eq=False):
    """One of ninja's commands, with all its processes."""

    output: str  # empty for a step that runs no compiler, which is counted but never paused
    memory: int = 0
    peak: int = 0
    admitted: bool = False
    paused: bool = False
    paused_seconds: float = 0
    evicted: bool = False  # buildpy has killed it to free its memory
    past_peaks: list[int] = []  # earlier peaks; memory drops as each of a compiler's programs ends
    current_peak: int = 0  # the peak since the last such drop

    def measure(self, memory: int) -> None:
        if memory < self.current_peak // 2:
            self.past_peaks.append(self.current_peak)
            self.current_peak = 0
        self.memory, self.peak, self.current_peak = memory, max(self.peak, memory), max(self.current_peak, memory)

    def after_peak(self, peak: int = 0) -> int:
        """The most memory used since it came down from near `peak`, by default its own peak.

        0 if that is still to come.
        """
        for at, past_peak in enumerate(self.past_peaks):
            if past_peak >= (peak or self.peak) * NEAR_PEAK:
                return max([1, self.current_peak, *self.past_peaks[at + 1 :]])
        return 0


class MemoryEstimates:
    """The memory that each step is expected to need.

    It uses the best estimate at hand: the step's recorded peak, then its source's peak under other flags or the
    recipe's `memory` key, then the peaks of its peers, which are the other compiles in its language.
    """

    def __init__(self, compiles: Mapping[str, Compile], records: Mapping[str, Record]) -> None:
        self._compiles = compiles
        self._peaks: dict[str, int] = {}
        self._peers: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=PEERS))
        self._after_peak = {output: record.later for output, record in records.items() if record.later}
        for output, record in records.items():
            self.learn(output, record.memory)

    def learn(self, output: str, peak: int) -> None:
        self._peaks[output] = self._peaks[family(output)] = peak
        if (step := self._compiles.get(output)) and step.role:  # a join of parts says nothing of a compile
            self._peers[step.flags.language].append(peak // step.flags.threads)

    def known(self, output: str) -> int | None:
        step = self._compiles.get(output)
        stated = step.flags.memory if step and step.flags.memory_is_stated else 0
        if output in self._peaks:
            return int(self._peaks[output] * MARGIN)
        return max(stated, int(self._peaks.get(family(output), 0) * MARGIN)) or (None if step else LINK_MEMORY)

    def of(self, job: Job, *, is_first: bool) -> int:
        """A job's expected memory. With no record the oldest job gets more, as it must finish while the others wait."""
        if (
            job.output in self._after_peak
        ):  # reserving the peak for a compile's whole life would waste most of the memory
            later = int(self._after_peak[job.output] * MARGIN) + GROWTH_PER_SAMPLE
            if 0 < job.after_peak(self._peaks[job.output]) <= later:
                return later
        need = self.known(job.output)
        if need is None:
            flags = self._compiles[job.output].flags
            peers = self._peers[flags.language]
            guess = int(flags.memory * GUESS_DECAY ** len(peers))
            need = max(int(max(peers, default=0) * flags.threads * MARGIN), guess if is_first else guess // 2)
        return need if job.peak <= need else max(job.peak, int(job.memory * GROWTH))


def decide(jobs: Sequence[Job], needs: MemoryEstimates, room: int) -> Job | None:
    """Set which of `jobs`, given oldest first, are paused. Returns a job to kill for its memory, if one must be.

    A job runs if the memory that it may still grow by is free. One always runs, so the build never stands still.
    """
    free, margins = room - sum(job.memory for job in jobs), 0
    spare = free - int(room * (1 - FULL_FRACTION))  # what is left when those that run are at their expected peaks
    overflowing = spare < 0
    ranked = sorted((job for job in jobs if job.output and not job.evicted), key=lambda job: not job.admitted)
    for job in ranked:
        is_first = job is ranked[0]
        need = needs.of(job, is_first=is_first)
        growth = max(need - job.memory, 0)
        # Safety margins only keep new jobs out. Admitted jobs may use them, or each new job's first pages would pause
        # one.
        margin = min(need - int(need / MARGIN), growth)
        usable = free + margins + margin if job.admitted else free
        job.paused = not is_first and growth > usable
        job.admitted |= not job.paused
        if job.admitted:  # one that was stopped half-way keeps its place ahead of new ones
            free, margins = free - growth, margins + margin
        if not job.paused:
            spare -= growth if is_first else growth - margin
    # A compile is at its peak only briefly, so let the next job start in the memory that is spare.
    if spare > GROWTH_PER_SAMPLE and (next_in_line := next((job for job in ranked if job.paused), None)):
        next_in_line.paused = False
    # Pausing a job frees nothing. Killing the youngest large one loses the least work.
    large = [job for job in ranked[1:] if job.memory > room // 20]
    return large[-1] if overflowing and large and not any(job.evicted for job in jobs) else None
