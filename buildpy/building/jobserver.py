"""GNU make's jobserver protocol: lends idle job slots to the compilers' threads, and takes slots from a make above."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from buildpy.builddir import owned
from buildpy.errors import describe

MAX_TOKENS = 4096  # what the smallest pipe holds


class Jobserver:
    """A pipe from which a compiler takes a byte, a token, for each thread but its first.

    ninja's steps take none. A compiler may take more tokens than it has threads, and keep them to its end, so in
    a shared pipe it would leave steps waiting beside idle cores.
    """

    def __init__(self, path: str, handle: int, jobs: int) -> None:
        self._handle, self._jobs = handle, min(jobs, MAX_TOKENS)
        self._lent = self._running = 0
        self.makeflags = f" -j{jobs} --jobserver-auth=fifo:{path}"

    def lend(self, running: int) -> None:
        """Offer the slots that the running steps leave idle. Few at a time, or the first compiler would take all."""
        with suppress(BlockingIOError):
            self._lent -= len(os.read(self._handle, MAX_TOKENS))
        if running == self._running:  # otherwise ninja may be about to start more
            self._lent += os.write(self._handle, b"+" * min(self._jobs - running - self._lent, running))
        self._running = running


class Parent:
    """The jobserver of a make that started this command."""

    def __init__(self, path: str, jobs: int) -> None:
        self._path, self.jobs = path, jobs
        self.makeflags = f" -j{jobs} --jobserver-auth=fifo:{path}"

    @contextmanager
    def borrowed(self, limit: int) -> Iterator[int]:
        """Take make's free tokens, for a ninja that is no jobserver client.

        Yields the number of jobs that they allow.
        """
        handle, tokens = os.open(self._path, os.O_RDWR | os.O_NONBLOCK), b""
        try:
            with suppress(BlockingIOError):
                tokens = os.read(handle, limit - 1)
            yield len(tokens) + 1
        finally:
            os.write(handle, tokens)
            os.close(handle)


class Slots:
    """The job slots of one process: its own, and those whose tokens it finds in a pipe that does not block."""

    def __init__(self, pipe: int) -> None:
        self._own, self._pipe = Lock(), pipe

    @contextmanager
    def one(self) -> Iterator[None]:
        wait = 0.0
        while not self._own.acquire(timeout=wait):
            if token := self._token():
                try:
                    yield
                    return
                finally:
                    os.write(self._pipe, token)
            wait = 0.02
        try:
            yield
        finally:
            self._own.release()

    def _token(self) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self._pipe, 1)
        return b""


def parent() -> Parent | None:
    flags = os.environ.get("MAKEFLAGS", "")
    named = re.findall(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),\d+)", flags)
    if not named:
        return None
    # Before 4.4, make hands down an open pipe. By this path it opens like a named one, which ninja needs.
    fifo, handle = named[-1]
    path = fifo or f"/proc/{os.getpid()}/fd/{handle}"
    if not os.path.exists(path) or not stat.S_ISFIFO(os.stat(path).st_mode):
        print(
            describe("warning", "make's jobserver is closed to this command", hint="start its line with +"),
            file=sys.stderr,
        )
        return None
    jobs = re.findall(r"(?:^|\s)-j(\d+)", flags)
    return Parent(path, int(jobs[-1]) if jobs else len(os.sched_getaffinity(0)) + 1)


@contextmanager
def serve(jobs: int) -> Iterator[Jobserver]:
    with _pipe() as (path, handle):
        yield Jobserver(path, handle, jobs)


@contextmanager
def shared(jobs: int) -> Iterator[int]:
    """A pipe for `Slots`, with a token for each job but the first."""
    with _pipe() as (_, handle):
        os.write(handle, b"+" * (min(jobs, MAX_TOKENS) - 1))
        yield handle


@contextmanager
def _pipe() -> Iterator[tuple[str, int]]:
    # Not in the build folder, whose path may hold a space, which MAKEFLAGS cannot.
    with owned.scratch() as folder:
        path = f"{folder}/jobs"
        os.mkfifo(path)
        handle = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        try:
            yield path, handle
        finally:
            os.close(handle)
