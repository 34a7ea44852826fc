"""One budget of jobs for ninja and for the compilers' threads, by GNU make's jobserver protocol."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MOST_TOKENS = 4096  # what the smallest pipe holds


class Jobserver:
    """A pipe with a byte for each job but the first. A client takes one before it starts more work."""

    def __init__(self, path: str, handle: int, jobs: int) -> None:
        self._handle, self._taken = handle, 0
        os.write(handle, b"+" * min(jobs - 1, MOST_TOKENS))
        self.makeflags = f" -j{jobs} --jobserver-auth=fifo:{path}"

    def stand_in(self, running: int) -> None:
        """Hold the tokens for the jobs of a ninja that cannot, so that compilers' threads get only the rest."""
        owed = max(running - 1, 0) - self._taken
        if owed < 0:
            self._taken -= os.write(self._handle, b"+" * -owed)
        elif owed:
            with suppress(BlockingIOError):
                self._taken += len(os.read(self._handle, owed))


@contextmanager
def serve(jobs: int) -> Iterator[Jobserver]:
    # Not in the build folder, whose path may hold a space, which MAKEFLAGS cannot.
    with tempfile.TemporaryDirectory(prefix="buildpy-") as folder:
        path = f"{folder}/jobs"
        os.mkfifo(path)
        handle = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        try:
            yield Jobserver(path, handle, jobs)
        finally:
            os.close(handle)
