"""Bounds on the size and the time of what an expression computes."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SIZE = 1_000_000  # characters and items in one value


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
def deadline(seconds: float) -> Iterator[None]:
    """Interrupt work that computes for too long. Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_VIRTUAL)[0]:
        yield
        return

    def expire(*_: object) -> None:
        raise TooCostly(f"it ran past the limit of {seconds:g} s")

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
