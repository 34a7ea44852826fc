"""Decides which sources of a unity build share a compile.

Batches are packed once, from earlier times and memory, or else from a forecast. They are then kept, as any change
costs a compile.
"""

import math
import os
import time
from collections.abc import Container, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.json import encode

from buildpy.builddir import batches, files, history
from buildpy.builddir.batches import Batches, Role
from buildpy.builddir.files import signature
from buildpy.builddir.layout import is_inside
from buildpy.builddir.paths import Paths
from buildpy.forecast import MAX_SHARED_SECONDS, Forecast
from buildpy.graph.actions import Flags
from buildpy.kinds import Product
from buildpy.plan.model import Target, reach
from buildpy.recipe.keys import FileKeys
from buildpy.recipe.listing import Listing
from buildpy.staleness import facts
from buildpy.toolchains.languages import C
from buildpy.unity import roles

AUTO_SIZE = -1  # the batch size for `unity: true`, which buildpy chooses
# The range of that size. Twelve sources in one compile already save eleven twelfths of what can be saved.
MAX_BATCH, MIN_BATCH = 12, 4
MAX_EDITED = 8  # if more sources change at once, it is a pull or a branch switch, and they stay in their batches
REJOIN_BATCH_AFTER_NS = 24 * 3600 * 10**9  # after a source's last edit
GPU_SECONDS = 5  # a guess for the lightest of some GPU sources
MIN_EXTRA_SECONDS = 5  # seconds that a batch may always take beyond reading those headers
HEAVY_FACTOR = 4  # a compile this many times longer than reading the headers stays alone, as it would gain little


class Cost(Struct, frozen=True):
    """The cost of a source's last compile alone; 0 if that is unknown."""

    seconds: float = 0
    memory: int = 0


class Limits(Struct, frozen=True):
    """The most that one batch may hold or take."""

    sources: int
    seconds: float
    memory: int


def pack(costs: Mapping[str, Cost], limits: Limits) -> list[list[str]]:
    """Pack neighbouring sources into even batches.

    The cheapest source's cost is taken as what a batch pays only once.
    """
    start = min([MAX_SHARED_SECONDS, *(each.seconds for each in costs.values() if each.seconds)])
    least = min((each.memory for each in costs.values() if each.memory), default=0)
    shares, made = {}, []
    for source, cost in sorted(costs.items()):
        of_time = (cost.seconds - start) / max(limits.seconds - start, MIN_EXTRA_SECONDS)
        of_memory = (cost.memory - least) / max(limits.memory - least, 1) if least <= limits.memory else 1
        share = max(1 / limits.sources, of_time, of_memory)
        if share >= 1 or cost.seconds > max(HEAVY_FACTOR * start, MAX_SHARED_SECONDS):
            made.append([source])
        else:
            shares[source] = share
    total, slack = sum(shares.values()), 1e-9
    even, filled = total / max(math.ceil(total - slack), 1), math.inf
    for source, share in shares.items():
        if filled >= even - slack or filled + share > 1 + slack:
            made.append([])
            filled = 0
        made[-1].append(source)
        filled += share
    return made


def _in_order(members: Sequence[str], order: Mapping[str, int], starters: Container[str]) -> list[list[str]]:
    """Cut a batch so that the code before main runs in the link's order: none of it may pass another object."""
    parts: list[list[str]] = []
    for source in members:
        if not parts or (source in starters and order[source] != order[parts[-1][0]] + len(parts[-1])):
            parts.append([])
        parts[-1].append(source)
    return parts


class Batcher:
    def __init__(
        self, paths: Paths, listing: Listing, asked: bool | None, memory: int, built: Sequence[Target]
    ) -> None:
        """`asked` is --unity or --no-unity, if either was given."""
        self._paths, self._listing, self._asked, self._memory = paths, listing, asked, memory
        self._built = built
        self._sources = sum(len(each.files) for each in built)
        self._made_later = {path for each in built if each.job or each.keys.render for path in each.outputs}
        self._cores, self._forecast = len(os.sched_getaffinity(0)), Forecast(paths)

    def size(self, keys: FileKeys) -> int:
        """How many sources may share a compile: a number, CHOSEN, or 0 if each is compiled alone."""
        stated = keys.unity
        if self._asked is False or (stated is None and not self._asked):
            return 0
        return AUTO_SIZE if stated is None or stated is True else int(stated)

    def divide(
        self, target: Target, flags: Flags, size: int, objects: Mapping[str, str], order: Mapping[str, int]
    ) -> list[list[str]]:
        """Split sources with equal flags into batches.

        `objects` maps each to the object that it would make alone, and `order` to that object's place in the link.
        """
        if len(objects) == 1:  # a target may have thousands of such groups
            return [list(objects)]
        known, paths = self._known, self._paths
        stored = known.groups.setdefault(f"{target.name} {size}", [])
        placed = {source for batch in stored for source in batch}
        new = {source: self._cost(source, each) for source, each in objects.items() if source not in placed}
        is_c = target.files[next(iter(order.values()))].language == C.name
        role_of = {source: self._role(source, is_c) for source in objects}
        highest = Role.PLAIN if target in self._may_be_left else Role.RUNS_AT_START
        apart = {source for source, role in role_of.items() if role > highest}
        new = {source: cost for source, cost in new.items() if source not in apart}
        if new:
            stored += self._pack(new, flags, size)
        apart |= objects.keys() & known.edited
        made = []
        for batch in stored:
            members = sorted(
                (source for source in batch if source in objects and source not in apart), key=order.__getitem__
            )
            for part in _in_order(members, order, {each for each in members if role_of[each] == Role.RUNS_AT_START}):
                made.append(part)
                for number, source in enumerate(part if len(part) > 1 else ()):
                    allowed = highest if order[source] == order[part[0]] + number else min(highest, Role.HAS_MAIN)
                    known.allowed[source] = min(allowed, known.allowed.get(source, allowed))  # targets share objects
            for source in members if len(members) > 1 else ():
                if not is_inside(path := paths.absolute(source), paths.layout.out):  # nobody edits a generated file
                    self._listing.watch(path)
                    if source not in known.texts:
                        known.texts[source] = signature(path), facts.digest(path)
        return made + [[source] for source in sorted(apart)]

    def why_alone(self, source: str) -> str:
        if source in self._known.edited:
            return "has left its batch, as it is being edited"
        return "is in no batch: it is heavy, new or alone with its flags; the link needs its own object; or it clashed"

    def to_write(self) -> dict[str, bytes]:
        is_used = "_known" in self.__dict__
        return {self._paths.layout.state(batches.NAME): encode(self._known, enc_hook=str.__str__)} if is_used else {}

    @cached_property
    def _may_be_left(self) -> set[Target]:
        """The targets whose objects go into an archive, from which a link takes only those that it needs."""
        archives = [it for it in self._built if it.kind.product is Product.ARCHIVE and not it.keys.whole_archive]
        passed = reach(
            [dep for it in archives for dep in it.deps], lambda it: it.deps if it.kind.passes_objects else ()
        )
        return {*archives, *(it for it in passed if it.kind.product is Product.OBJECTS)}

    @cached_property
    def _known(self) -> Batches:
        known, now = batches.load(self._paths.layout), {}
        known.allowed = {}
        for source, (then, digest) in known.texts.items():
            if (found := signature(path := self._paths.absolute(source))) and found != then:
                now[source] = found, facts.digest(path)
                if now[source][1] == digest:
                    known.texts[source] = now.pop(source)
        new = now.keys() - known.edited
        settled = set(new) if len(new) > MAX_EDITED else set()
        # A source that has not been edited for long rejoins its batch when that must be compiled anyway.
        old = {source for source in now.keys() - new if now[source][0][0] < time.time_ns() - REJOIN_BATCH_AFTER_NS}
        for batch in (each for group in known.groups.values() for each in group) if old else ():
            settled |= set() if new.isdisjoint(batch) else old.intersection(batch)
        known.texts.update({source: now.pop(source) for source in settled})
        known.edited = sorted(now)
        return known

    @cached_property
    def _costs(self) -> dict[str, Cost]:
        """The cost of each source by `history.family`, as it is about the same under other flags."""
        past, log = history.load(self._paths.layout), history.read_log(self._paths.layout)
        seconds, none = history.timer(past, log), history.Record(0)
        outputs: Sequence[str] = [output for output in log.steps if output.endswith(".o")]
        return {history.family(each): Cost(seconds(each, 0), past.steps.get(each, none).memory) for each in outputs}

    @cached_property
    def _seconds(self) -> float:
        return max(sum(each.seconds for each in self._costs.values()), sum(self._forecast.timed.values()))

    @cached_property
    def _found_roles(self) -> dict[str, Role]:
        return batches.found_roles(self._paths.layout)

    def _role(self, source: str, is_c: bool) -> Role:
        path, guessed = self._paths.absolute(source), self._known.roles
        found = self._found_roles.get(source, Role.PLAIN)
        if path in self._made_later:
            return max(found, Role.RUNS_AT_START)  # a command may write anything into it
        if source not in guessed or guessed[source][0] != signature(path):
            guessed[source] = signature(path), roles.guess(files.read(path).decode("latin-1"), is_c=is_c)
        return max(found, guessed[source][1])

    def _cost(self, source: str, output: str) -> Cost:
        return self._costs.get(history.family(output)) or Cost(self._forecast.given(source) or 0)

    def _pack(self, costs: dict[str, Cost], flags: Flags, size: int) -> list[list[str]]:
        unknown = [source for source, cost in costs.items() if not cost.seconds]
        if unknown and flags.archs:
            lightest = min((cost.seconds for cost in costs.values() if cost.seconds), default=GPU_SECONDS)
            weights = dict(zip(costs, self._forecast.weights([(source, flags) for source in costs]), strict=True))
            costs |= {source: Cost(lightest * weights[source]) for source in unknown}
        total = max(self._seconds, sum(cost.seconds for cost in costs.values()))
        return pack(costs, self._limits(size, total, is_timed=not unknown))

    def _limits(self, size: int, seconds: float, *, is_timed: bool) -> Limits:
        """Aim at two batches for each core, so that the cores finish together. Known times do that by themselves."""
        if size != AUTO_SIZE:
            return Limits(size, math.inf, self._memory // self._cores)
        fitting = math.ceil(self._sources / self._cores / (1 if is_timed else 2))
        return Limits(min(max(fitting, MIN_BATCH), MAX_BATCH), seconds / self._cores / 2, self._memory // self._cores)
