"""Finds the processes of a running ninja's jobs, measures their memory, and pauses and resumes them.

ninja starts each command in a process group of its own, so the commands need no wrapper.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

from buildpy.building import guard
from buildpy.building.budget import Job
from buildpy.staleness.watcher import steps_in

_PAGE = os.sysconf("SC_PAGE_SIZE")


class Processes:
    def __init__(self, ninja: int, outputs: Mapping[str, str]) -> None:
        """`outputs` has the output of each step that may be paused, by the step's name."""
        self._ninja, self._outputs = ninja, outputs
        self.jobs: dict[int, Job] = {}  # by process group, oldest first
        self.overhead = 0  # the memory of buildpy, ninja and the compilers' own code
        self._listed: list[str] = []  # the last listing of /proc in which every process was classified
        self._members: dict[int, tuple[psutil.Process, int]] = {}
        self._unrelated = {ninja}
        self._stopped: set[int] = set()
        self._paused_memory: dict[int, tuple[int, int]] = {}  # by process; it cannot change, so is not read again
        nothing = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, str(os.getpid()), str(ninja)],
            stdin=subprocess.PIPE,
            stdout=nothing,
            stderr=nothing,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )

    def sample(self) -> list[Job]:
        """Bring the jobs and their memory up to date. Returns those that have ended."""
        listed = os.listdir("/proc")
        ended = self._find_jobs(listed) if listed != self._listed else []
        private = dict.fromkeys(self.jobs, 0)
        shared = 0
        paused_memory, self._paused_memory = self._paused_memory, {}
        for pid, (_, group) in self._members.items():
            stopped = group in self._stopped
            own, mapped = paused_memory[pid] if stopped and pid in paused_memory else _memory(pid)
            if stopped:
                self._paused_memory[pid] = own, mapped
            private[group] += own
            shared = max(shared, mapped)
        # Files that are mapped, which is mostly the compiler, are in memory once for all who use them.
        self.overhead = shared + sum(_memory(os.getpid()) + _memory(self._ninja) + _memory(self._guard.pid)[:1])
        for group, memory in private.items():
            self.jobs[group].measure(memory)
        return ended

    def _find_jobs(self, listed: list[str]) -> list[Job]:
        pids = set(map(int, filter(str.isdigit, listed)))
        self._unrelated &= pids
        for pid in sorted(pids - self._unrelated - self._members.keys()):
            with suppress(psutil.Error, OSError):
                self._classify(pid)
        # A job ends with its first process: a server that it leaves behind is no part of the build.
        ended = [self.jobs.pop(group) for group in list(self.jobs) if group not in pids]
        self._members = {pid: each for pid, each in self._members.items() if pid in pids and each[1] in self.jobs}
        self._listed = [] if pids - self._unrelated - self._members.keys() else listed
        return ended

    def _classify(self, pid: int) -> None:
        process, group = psutil.Process(pid), os.getpgid(pid)
        if group not in self.jobs:
            if process.ppid() != self._ninja:
                if group == pid or group == os.getpgrp() or group in self._unrelated or not psutil.pid_exists(group):
                    self._unrelated.add(pid)  # otherwise its group's leader may be a job not yet seen
                return
            argv = process.cmdline()
            # Between fork and exec, a child has ninja's command line. A console step stays in ninja's group.
            if group != pid or not argv or argv == psutil.Process(self._ninja).cmdline():
                return
            self.jobs[group] = Job(self._outputs.get("".join(steps_in(argv[-1])), ""))
        self._members[pid] = process, group

    def apply(self) -> None:
        """Stop the jobs that are held, and continue the others."""
        paused = {group for group, job in self.jobs.items() if job.paused}
        for group in self._stopped - paused:
            _signal(group, signal.SIGCONT)
        for group in paused - self._stopped:
            _signal(group, signal.SIGSTOP)
        self._stopped = paused

    def evict(self, job: Job) -> None:
        """Kill a job's leaf processes, as the kernel would.

        The compiler's driver lives, to clean up and report the failure.
        """
        job.evicted, job.paused = True, False
        workers = {pid: process for pid, (process, group) in self._members.items() if self.jobs[group] is job}
        for process in list(workers.values()):
            with suppress(psutil.Error):
                workers.pop(process.ppid(), None)
        for process in workers.values():
            with suppress(psutil.Error):
                process.kill()

    def interrupt(self, number: int) -> None:
        """A stopped process acts on a signal only once it is continued."""
        for group, job in self.jobs.items():
            job.paused = False
            _signal(group, number)
        self.apply()

    def close(self) -> None:
        """ninja has ended, so whatever remains of its jobs is an orphan."""
        self.sample()
        for group in self.jobs:
            _signal(group, signal.SIGKILL)
        self._guard.communicate(b"done")


def _memory(pid: int) -> tuple[int, int]:
    """A process's private memory, and what it maps from files. psutil is too slow to ask this often."""
    try:
        handle = os.open(f"/proc/{pid}/statm", os.O_RDONLY)
        try:
            _, resident, mapped, _ = os.read(handle, 256).split(maxsplit=3)
        finally:
            os.close(handle)
    except OSError:  # it has just ended
        return 0, 0
    return (int(resident) - int(mapped)) * _PAGE, int(mapped) * _PAGE


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)
