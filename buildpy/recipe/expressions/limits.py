"""Bounds on the size, the memory and the time of what an expression computes."""

import mmap
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SIZE = 1_000_000  # characters and items in one value
MAX_TEXT = 100 << 20  # characters that a template writes
MAX_MEMORY = 200 << 20  # bytes that all the values of one evaluation may hold
_POLL = 0.005  # seconds


class TooCostly(Exception):
    pass


def size_of(value: object) -> int:
    """The size of a value with shared parts written out. Raises past the limit, without walking further."""
    if type(value) is str and len(value) < MAX_SIZE:
        return len(value) + 1
    total, todo = 0, [value]
    while todo:
        item = todo.pop()
        total += 1 + (len(item) if isinstance(item, str) else item.bit_length() if isinstance(item, int) else 0)
        if isinstance(item, list | tuple):
            todo += item
        elif isinstance(item, dict):
            todo += item.items()
        check_size(total + len(todo))
    return total


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise TooCostly(f"its value is over the limit of {MAX_SIZE:,} characters and items")


@contextmanager
def bounded(seconds: float) -> Iterator[None]:
    """Interrupt work that computes for too long, or takes too much memory. Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_PROF)[0]:
        yield
        return
    began, first = time.process_time(), 0

    def look(*_: object) -> None:
        nonlocal first
        with open("/proc/self/statm", "rb") as file:
            held = int(file.read().split()[1]) * mmap.PAGESIZE
        first = first or held
        if held - first > MAX_MEMORY:
            raise TooCostly(f"it took more than the limit of {MAX_MEMORY >> 20} MB of memory")
        if time.process_time() - began > seconds:
            raise TooCostly(f"it ran past the limit of {seconds:g} s")

    # This timer counts the kernel's time too, which is most of what it takes to fill memory.
    before = signal.signal(signal.SIGPROF, look)
    signal.setitimer(signal.ITIMER_PROF, _POLL, _POLL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
