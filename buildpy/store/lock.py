"""Lets one command at a time change a build folder."""

import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from buildpy.store import files
from buildpy.store.layout import Layout

_HOLDER = "holder"  # a file with the holder's process number and its command, for the message of those who wait
_INHERITED = "BUILDPY_LOCK_HOLDERS"  # the holders that this process works for, as `ninja` does for `buildpy build`
_threads: dict[str, threading.RLock] = defaultdict(threading.RLock)
_held: set[str] = set()


@contextmanager
def held(layout: Layout, command: str) -> Iterator[None]:
    """Wait for the folder, and say for what. The kernel frees it however the holder ends."""
    with _threads[layout.out]:
        if layout.out in _held:
            yield
            return
        handle = _take(layout)
        if handle is None:
            yield
            return
        before = os.environ.get(_INHERITED, "")
        try:
            _held.add(layout.out)
            os.environ[_INHERITED] = f"{before} {os.getpid()}".lstrip()
            with suppress(OSError), open(layout.state(_HOLDER), "w", encoding="utf-8") as file:
                file.write(f"{os.getpid()} buildpy {command}")
            yield
        finally:
            os.environ.update({_INHERITED: before}) if before else os.environ.pop(_INHERITED, None)
            _held.discard(layout.out)
            os.close(handle)


def _take(layout: Layout) -> int | None:
    """The locked handle; or None if this process works for the holder."""
    import fcntl

    os.makedirs(layout.state(""), exist_ok=True)
    said = ""
    while True:
        handle = os.open(layout.state(""), os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid, _, command = _read(layout.state(_HOLDER)).partition(" ")
            if pid != str(os.getpid()) and pid in os.environ.get(_INHERITED, "").split():
                os.close(handle)
                return None
        else:
            # A plain ninja takes no lock, but may start a command that needs it. So it is not held while waiting.
            pid, command = _other_ninja(layout.ninja_dir), "ninja"
            if not pid:
                return handle
        os.close(handle)
        if pid != said:
            print(f"Waiting for `{command}` (process {pid}), which is using {layout.out}", file=sys.stderr, flush=True)
            said = pid
        time.sleep(0.1)


def _other_ninja(folder: str) -> str:
    """The number of a ninja that runs in `folder`. It is the first of them, unless that one started this process."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == folder and _read(f"/proc/{pid}/comm").startswith("ninja"):
                found.append(pid)
    first = min(found, key=lambda pid: (int(_status(pid)[19]), int(pid)), default="")  # by when each started
    ancestor = str(os.getppid())
    while first and ancestor not in ("0", first):
        ancestor = _status(ancestor)[1]
    return "" if ancestor == first else first


def _status(pid: str) -> list[str]:
    """The fields of /proc/PID/stat from the state on; zeros if the process has ended."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split() or ["0"] * 20


def _read(path: str) -> str:
    try:
        return os.fsdecode(files.read(path))
    except OSError:
        return ""
