"""Decides from its record whether each step is out of date.

This changes nothing, so `explain` and `build -n` use it too.
"""

from collections import Counter
from graphlib import CycleError, TopologicalSorter

from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Compile, Part
from buildpy.graph.model import Graph
from buildpy.staleness import records, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import Fact
from buildpy.staleness.ninja_deps import DepsLog
from buildpy.staleness.records import Action, Output, Record, Recorder, Records, Steps

# Why a step is out of date: the fact that no longer holds, or one of these in place of a fact's value.
NEVER_RAN, OTHER_COMMAND, OUTPUT = "it has not been made yet", "its command has changed", "output"


class Verdicts:
    def __init__(self, paths: Paths, graph: Graph, disk: Disk) -> None:
        self.paths, self.steps, self.disk = paths, Steps(graph), disk
        self.records, self.deps = Records(paths.layout.state(records.NAME)), DepsLog(paths.layout)
        self.recorder = Recorder(paths, self.steps, disk, self.records, self.deps)
        self.recorder.run()
        self.stale: dict[str, Fact] = {}  # by output
        self.to_restore: dict[str, Record] = {}  # earlier objects to restore, as their inputs are back
        last = self.records.last
        # Count the writers of each side file. One that several steps write is not checked.
        self._writers = Counter(
            each[0] for path in self.steps.checked if path in last for each in last[path].side_files
        )

    def judge(self) -> "Verdicts":
        """A part is judged after those that it reads, by what they will hold when the check has ended."""
        for output, action in self.steps.checked.items():
            record = self.records.last.get(output)
            if isinstance(action, Part) and (faults := [self.stale[it] for it in action.reads if it in self.stale]):
                self.stale[output] = faults[0]
            elif fault := self._why_stale(action, record) if record else (output, NEVER_RAN):
                kept = self.records.earlier.get(output, ())
                if earlier := next((each for each in kept if not self._why_stale(action, each, is_kept=True)), None):
                    self.to_restore[output] = earlier
                    if output in self.steps.passed:
                        self.disk.expected[output] = earlier.outputs[0][1]
                else:
                    self.stale[output] = fault
        self.disk.expected.clear()
        return self

    def _why_stale(self, action: Action, record: Record, *, is_kept: bool = False) -> Fact | None:
        if record.command != self.steps.command(action) or not all(
            map(self.steps.producer_of.__contains__, record.needs)
        ):
            return action.output.path, OTHER_COMMAND
        return self.disk.change(record.facts) or self.changed_output(record, is_kept=is_kept)

    def changed_output(self, record: Record, *, is_kept: bool = False) -> Fact | None:
        for number, (path, value, _) in enumerate(self.files_of(record)):
            if not self.disk.holds((self.kept_path(record, number) if is_kept else path, value)):
                return path, OUTPUT
        return None

    def files_of(self, record: Record) -> tuple[Output, ...]:
        return record.outputs + tuple(each for each in record.side_files if self._writers[each[0]] < 2)

    def kept_path(self, record: Record, number: int) -> str:
        """Where an earlier object is kept."""
        name = f"{watcher.step_name(record.outputs[0][0])}.{record.ended}.{number}"
        return f"{self.paths.out}obj/{records.EARLIER}/{name}"

    def needs(self) -> dict[str, list[str]]:
        """For each step that is up to date, the files of other steps for which ninja is to run it again."""
        producer_of, needed, undeclared = self.steps.producer_of, {}, {}
        for output, action in self.steps.checked.items():
            if output not in self.stale:
                record = self.to_restore.get(output) or self.records.last[output]
                declared = [path for path in (*action.inputs, *action.implicit) if path in producer_of]
                needed[output] = declared if isinstance(action, Compile) else []  # build.ninja has those of the others
                if others := record.needs and sorted(set(record.needs).difference(declared)):
                    needed[output] += others
                    waited_for = {producer_of[path].output.path for path in declared}
                    undeclared[output] = [path for path in others if producer_of[path].output.path not in waited_for]
        if any(undeclared.values()):
            self._break_cycles(needed, undeclared)
        return needed

    def _break_cycles(self, needed: dict[str, list[str]], undeclared: dict[str, list[str]]) -> None:
        """Drop undeclared inputs that make a cycle, as when a script reads a program built from its own output."""
        producer_of = self.steps.producer_of
        while True:
            before = {
                output: {
                    producer_of[path].output.path
                    for path in (*each.waits_for, *needed.get(output, ()))
                    if path in producer_of
                }
                for output, each in self.steps.all.items()
            }
            try:
                return TopologicalSorter(before).prepare()
            except CycleError as error:
                for output in error.args[1]:
                    dropped = {
                        path for path in undeclared.get(output, ()) if producer_of[path].output.path in error.args[1]
                    }
                    needed[output] = [path for path in needed.get(output, ()) if path not in dropped]
