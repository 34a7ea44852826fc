"""Plays a build through the memory budget's decisions, on a clock of its own and with no processes."""

from dataclasses import dataclass

from buildpy.builddir.history import Record
from buildpy.building.budget import Job, MemoryEstimates, decide
from buildpy.graph.actions import Artifact, Compile, Flags
from buildpy.toolchains.languages import LANGUAGES

MB = 1 << 20
TICK = 0.015


def compile_in(language, stated=None, threads=1):
    memory = stated or LANGUAGES[language].memory * threads
    flags = Flags(language, language, [], (), False, False, threads, memory, stated is not None, ())
    return Compile(Artifact("k.o", "k"), "k", flags, (), 1)


@dataclass
class Curve:
    """A compile's megabytes at even steps through its work."""

    seconds: float
    megabytes: list[int]

    def at(self, worked):
        step, part = divmod(worked / self.seconds * (len(self.megabytes) - 1), 1)
        before, after = self.megabytes[int(step) : int(step) + 2]
        return int((before + (after - before) * part) * MB)

    def record(self):
        job = Job("")
        for step in range(200):
            job.measure(self.at(self.seconds * step / 200))
        return Record(max(self.megabytes) * MB, later=job.after_peak())


@dataclass
class Played:
    seconds: float = 0
    megabytes: float = 0
    evictions: int = 0


def play(curves, jobs, megabytes=None, *, recorded=False):
    """Without `megabytes` it is plain `ninja -j`. Every job that runs has a core."""
    waiting = {f"s{number}.0.o": curve for number, curve in enumerate(curves)}
    compiles = dict.fromkeys(waiting, compile_in("cxx"))
    needs = MemoryEstimates(compiles, {name: curve.record() for name, curve in waiting.items() if recorded})
    played, started = Played(), {}
    while waiting or started:
        while waiting and len(started) < jobs:
            name = next(iter(waiting))
            started[Job(name)] = [waiting.pop(name), 0]
        if megabytes and (victim := decide(list(started), needs, megabytes * MB)):
            played.evictions += 1
            waiting[victim.output] = started.pop(victim)[0]
        played.seconds += TICK
        for job, state in list(started.items()):
            state[1] += TICK * (not job.paused)
            if state[1] < state[0].seconds:
                job.measure(state[0].at(state[1]))
            else:
                needs.learn(job.output, job.peak)
                del started[job]
        played.megabytes = max(played.megabytes, sum(job.memory for job in started) / MB)
    return played


def best_fixed(curves, megabytes):
    """The seconds of the fastest `ninja -j` that fits."""
    plays = (play(curves, jobs) for jobs in range(1, 17))
    return min(each.seconds for each in plays if each.megabytes <= megabytes)
