"""The time and memory that each step took in earlier builds, from .ninja_log and history.json."""

import os
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from buildpy.builddir import files
from buildpy.builddir.files import Stored
from buildpy.builddir.layout import CHECKED, NESTED, PARTS, STATE, Layout

NAME = "history.json"
LOG = ".ninja_log"
CLOCK_STEP = 20_000_000  # nanoseconds by which a file's time may lag the clock


class Record(Struct, omit_defaults=True, gc=False):
    memory: int  # the peak, in bytes
    seconds: float = 0  # spent working; 0 if it never finished
    held: float = 0  # seconds spent waiting for memory, which ninja's log counts too
    stamp: int = 0  # the time stamp of its line in .ninja_log
    later: int = 0  # the most memory that it used after its peak had passed; 0 if the peak came last


class History(Stored, kw_only=True):
    steps: dict[str, Record] = {}  # by output
    # For the last `buildpy build` that did any work, in nanoseconds: when each of its runs began, and when all ended.
    began: list[int] = []
    ended: int = 0
    budget: int = 0
    failed: bool = False
    cores: int = 0  # that it could use
    checking: float = 0  # the seconds that its steps waited for the checks of unity batches
    cpu: float = 0  # the seconds that its steps worked; 0 if a server compiled for them


class Logged(Struct, gc=False):
    start: int  # milliseconds after its ninja began
    end: int
    stamp: int  # nanoseconds: when the step started; before ninja 1.12, and for `restat`, its output's time


class Log(Struct):
    steps: dict[str, Logged]  # the last run of each, by output
    stamps_start: bool


def load(layout: Layout) -> History:
    return files.load_cache(layout.state(NAME), History) or History()


def read_log(layout: Layout) -> Log:
    path = f"{layout.out}/{LOG}"
    head, *lines = os.fsdecode(files.read(path) if os.path.isfile(path) else b"").split("\n")
    steps = {}
    for line in lines:
        try:
            start, end, stamp, output, _ = line.split("\t")
            steps[output] = Logged(int(start), int(end), int(stamp))
        except ValueError:  # a line that a kill cut short
            continue
    for check in ("build.ninja", f"{STATE}/{CHECKED}", f"{NESTED}/{STATE}/{CHECKED}"):
        steps.pop(check, None)
    return Log(steps, head != "# ninja log v5")


def family(output: str) -> str:
    """An object's path without its hash of flags, which is the same for every object of one source."""
    return output.rsplit(".", 2)[0] if output.endswith(".o") or is_part(output) else output


def is_part(output: str) -> bool:
    """Whether a file passes between the parts of one compile."""
    return f"obj/{PARTS}/" in output


def timer(history: History, log: Log) -> Callable[[str, float], float]:
    """A function that gives a step's expected seconds from its output. Its second argument is the fallback."""
    exact = {output: record.seconds for output, record in history.steps.items() if record.seconds}
    for output, logged in log.steps.items():
        record = history.steps.get(output)
        if not record or record.stamp != logged.stamp:
            exact[output] = (logged.end - logged.start) / 1000
    if not exact:
        return lambda _, guess: guess
    related = cache(lambda: {family(output): seconds for output, seconds in exact.items()})
    return lambda output, guess: exact[output] if output in exact else related().get(family(output), guess)
