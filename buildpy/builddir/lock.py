"""Lets one command at a time change a build folder."""

import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from buildpy.builddir import files
from buildpy.builddir.layout import Layout

_HOLDER = "holder"  # a file with the holder's process number and command, shown to those who wait
_INHERITED = "BUILDPY_LOCK_HOLDERS"  # process numbers of the lock holders that started this process
_PARENT, _START_TIME = 1, 19  # in `_stat`
_threads: dict[str, threading.RLock] = defaultdict(threading.RLock)
_held: set[str] = set()


@contextmanager
def held(layout: Layout, command: str) -> Iterator[None]:
    """Lock the build folder, and say which command is being waited for.

    The kernel releases it however the holder ends.
    """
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
    """Wait for the lock and return its handle; or return None if the holder started this process."""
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
            # Plain ninja takes no lock, but may start a command that does. So release the lock while waiting for that
            # ninja.
            pid, command = _other_ninja(layout.ninja_dir), "ninja"
            if not pid:
                return handle
        os.close(handle)
        if pid != said:
            print(f"Waiting for `{command}` (process {pid}), which is using {layout.out}", file=sys.stderr, flush=True)
            said = pid
        time.sleep(0.1)


def _other_ninja(folder: str) -> str:
    """The process number of the oldest ninja that runs in `folder`, unless that one started this process."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == folder and _read(f"/proc/{pid}/comm").startswith("ninja"):
                found.append(pid)
    oldest = min(found, key=lambda pid: (int(_stat(pid)[_START_TIME]), int(pid)), default="")
    ancestor = str(os.getppid())
    while oldest and ancestor not in ("0", oldest):
        ancestor = _stat(ancestor)[_PARENT]
    return "" if ancestor == oldest else oldest


def _stat(pid: str) -> list[str]:
    """The fields of /proc/PID/stat after the name; zeros if the process has ended. psutil would slow every check."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split() or ["0"] * 20


def _read(path: str) -> str:
    try:
        return os.fsdecode(files.read(path))
    except OSError:
        return ""
