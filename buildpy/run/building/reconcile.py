"""Makes ninja, which goes by times, agree with the files' contents.

An output whose files hold the bytes that they held when it was made is dated anew, on disk and in ninja's logs. One
whose files do not is marked out of date, whatever their times. ninja itself still compares the commands.
"""

from collections.abc import Sequence
from functools import cache

from buildpy.graph.actions import AnyStep, Command, Compile
from buildpy.graph.model import Graph
from buildpy.prepare import freshness
from buildpy.run.building.digests import MISSING, Digests
from buildpy.run.building.earlier import Earlier
from buildpy.store import contents, history
from buildpy.store import graph as stored_graph
from buildpy.store.contents import Made, Version
from buildpy.store.header_log import HeaderLog
from buildpy.store.history import CLOCK_STEP, Logged
from buildpy.store.layout import is_inside
from buildpy.store.paths import Paths

Action = Compile | AnyStep
NEVER = 0  # the stamp that makes ninja run a step again


class Reconciler:
    """`names` is a digest of the names in the project's folders. No step that is new to it began before `since`."""

    def __init__(self, paths: Paths, graph: Graph, names: str, since: int = 0) -> None:
        self._layout, self._graph, self._names, self._since = paths.layout, graph, names, since
        self.now = freshness.passed_moment(paths.layout)
        self._known, self._earlier = contents.load(paths.layout), Earlier(paths)
        self._log, self._headers = history.read_log(paths.layout), HeaderLog(paths.layout)
        self._files = Digests(paths, self._known.files, graph.compilers, self.now)
        self._is_source = cache(lambda path: not is_inside(paths.absolute(path), paths.layout.out))
        self._stamps: dict[str, int] = {}  # for ninja's log
        self._lists: dict[str, list[str]] = {}  # for its log of headers
        self.spared = 0  # compiles that ninja would have run
        self.has_changed_anything = False  # that ninja goes by

    def run(self) -> "Reconciler":
        known, layout = self._known, self._layout
        graph_now = contents.status(layout.state(stored_graph.NAME))
        is_new_graph, changed = known.graph != graph_now, self._files.changed()
        numbers = self._headers.numbers
        changed_headers = {numbers[path] for path in changed if path in numbers}
        has_new_compiler = any(not changed.isdisjoint(each) for each in self._graph.compilers.values())
        actions: list[Action] = [*self._graph.compiles.values(), *self._graph.steps.values()]
        for action in actions:  # each comes after those that it reads
            output = action.output.path
            if not (logged := self._log.steps.get(output)):
                continue
            made, named = known.made.get(output), [*action.inputs, *action.implicit]
            if (
                made
                and made.stamp == logged.stamp != NEVER
                and not (is_new_graph or has_new_compiler)
                and changed.isdisjoint([*named, *action.outputs])
                and changed_headers.isdisjoint(self._headers.lists.get(numbers.get(output, -1), ()))
            ):
                continue
            self._judge(action, named, logged, known.made.setdefault(output, Made(NEVER, "")))
            changed.update(action.outputs)
        if self._stamps:
            self._headers.add(self._lists, self.now)
            history.restamp(layout, self._log, self._stamps)
        for output in known.made.keys() - self._log.steps.keys():
            for version in known.made.pop(output).earlier:
                self._earlier.discard(version)
        left = {} if is_new_graph else {path: each for path, each in known.files.items() if path not in changed}
        known.graph, known.names, known.files = graph_now, self._names, left | self._files.used
        made_here = {path for action in actions for path in action.outputs}
        contents.save(layout, known, {path: each[0] for path, each in known.files.items() if path not in made_here})
        return self

    def never_made(self, outputs: Sequence[str]) -> set[str]:
        return set(outputs).difference(self._log.steps)

    def _judge(self, action: Action, named: list[str], logged: Logged, made: Made) -> None:
        headers = self._headers.headers(action.output.path)
        read = [*named, *(headers or ())]
        key = self._key(action, read, () if isinstance(action, Command) else action.outputs, logged)
        is_dated = self._is_up_to_date_for_ninja(action, read, logged)
        if made.key and made.stamp == logged.stamp:
            if key == made.key:
                if not is_dated and not action.KEEPS_OLD_TIME:
                    self._redate(action, headers, made)
                return
            if _is_object(action) and headers is not None and self._files.status(action.output.path):
                # It was up to date when the contents were last saved, with the names of that time.
                version = Version(made.key, self._known.names)
                made.earlier = self._earlier.put(action.output.path, headers, version, made.earlier)
                made.key = ""
                self._files.forget(action.output.path)
                self.has_changed_anything |= is_dated
            elif logged.stamp != NEVER:
                self._outdate(action, made)
                self.has_changed_anything |= is_dated
        elif is_dated and key and self._was_read_as_it_is(action, read, logged):
            made.stamp, made.key = logged.stamp, key
            return
        else:
            made.key = ""
            if is_dated and key:
                self._outdate(action, made)
                self.has_changed_anything = True
        self._bring_back(action, named, logged, made)
        made.earlier = self._earlier.newest(made.earlier)

    def _key(self, action: Action, read: Sequence[str], written: Sequence[str], logged: Logged) -> str:
        """Empty if a file is missing."""
        digests = self._files.of([*read, *written], exactly=isinstance(action, Compile))
        return "" if MISSING in digests else contents.key_of([logged.command, *read, *digests])

    def _is_up_to_date_for_ninja(self, action: Action, read: Sequence[str], logged: Logged) -> bool:
        inputs, outputs = (list(map(self._files.status, paths)) for paths in (read, action.outputs))
        if None in inputs or None in outputs or logged.stamp == NEVER:
            return False
        times = [] if action.KEEPS_OLD_TIME else [each[0] for each in outputs if each]
        listed_at = self._headers.times.get(self._headers.numbers.get(action.output.path, -1))
        if times and (times[0] > listed_at if listed_at is not None else isinstance(action, Compile)):
            return False
        return max((each[0] for each in inputs if each), default=0) <= min([logged.stamp, *times])

    def _was_read_as_it_is(self, action: Action, read: Sequence[str], logged: Logged) -> bool:
        """For a step that ran since the contents were saved. A file that is given an old time cannot hide when."""
        time, _, changed_at, _ = self._files.status(action.output.path) or (0, 0, 0, 0)
        if changed_at > time + CLOCK_STEP and not self._since:  # the folder is a copy, so every file looks replaced
            return True
        lead = 0 if self._log.stamps_start else (logged.end - logged.start) * 1_000_000 - CLOCK_STEP
        began = max(logged.stamp - max(lead, 0), self._since)
        return all(each[2] <= began for each in map(self._files.status, filter(self._is_source, read)) if each)

    def _bring_back(self, action: Action, named: list[str], logged: Logged, made: Made) -> None:
        # With other names in the folders, an #include might now find another file.
        for version in (each for each in made.earlier if each.names == self._names):
            headers, kept = self._earlier.headers(version), self._earlier.path(version)
            is_it = headers is not None and self._key(action, [*named, *headers], [kept], logged) == version.key
            self._files.forget(kept)
            if is_it:
                self._earlier.take(version, action.output.path)
                self._files.forget(action.output.path)
                self._files.of(action.outputs, exactly=True)
                made.key, made.earlier = version.key, tuple(each for each in made.earlier if each != version)
                self._redate(action, headers, made)
                return

    def _redate(self, action: Action, headers: list[str] | None, made: Made) -> None:
        for path in action.outputs:
            self._files.redate(path)
            self._stamps[path] = made.stamp = self.now
            if headers is not None:
                self._lists[path] = headers
        self.spared += isinstance(action, Compile)
        self.has_changed_anything = True

    def _outdate(self, action: Action, made: Made) -> None:
        self._stamps[action.output.path] = made.stamp = NEVER


def _is_object(action: Action) -> bool:
    """Any other output is a user's to run or to load, and stays until the next is made."""
    return isinstance(action, Compile) and not action.flags.binary
