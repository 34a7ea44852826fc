"""A small process that stops or kills ninja and its compiles when `buildpy build` is stopped or killed.

They run in a session of their own, so a signal to the shell's job does not reach them, and buildpy cannot pass on
SIGKILL or SIGSTOP. This file imports nothing of buildpy, to stay small.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

PAUSE = 0.05  # seconds between polls
GRACE = 2  # seconds that ninja gets to remove what is half written


def status(pid: int) -> tuple[str, int]:
    """A process's state, and its session."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return fields[0].decode(), int(fields[3])
    except (OSError, IndexError):
        return "Z", 0


def members(session: int, but: str = "Z") -> list[int]:
    found = ((pid, *status(pid)) for pid in map(int, filter(str.isdigit, os.listdir("/proc"))))
    return [pid for pid, state, its_session in found if its_session == session and state not in but]


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def main(buildpy: int, ninja: int) -> None:
    stopped: list[int] = []  # by this process; jobs that buildpy paused for memory stay paused
    while not select.select([0], [], [], PAUSE)[0]:
        if status(buildpy)[0] == "T":
            running = members(ninja, but="ZT")
            send(running, signal.SIGSTOP)
            stopped += running
        elif stopped:
            send(stopped, signal.SIGCONT)
            stopped = []
    if os.read(0, 1):  # buildpy has ended normally and cleaned up
        return
    send(members(ninja), signal.SIGTERM)
    send(members(ninja), signal.SIGCONT)
    end = time.monotonic() + GRACE
    while left := members(ninja):
        if time.monotonic() > end:
            send(left, signal.SIGKILL)
        time.sleep(PAUSE)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
