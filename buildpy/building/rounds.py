"""The main loop of `buildpy build`: checks, runs ninja, and builds again after it splits a unity batch."""

import time
from collections.abc import Sequence

from buildpy.builddir import batches
from buildpy.builddir import graph as stored_graph
from buildpy.builddir.files import signature
from buildpy.builddir.folder import Folder
from buildpy.building import check_ahead, dry_run, jobserver
from buildpy.building.dry_run import NOTHING, Ninja
from buildpy.building.split_batches import BatchSplitter, short_names
from buildpy.building.supervisor import KEEP_GOING, Effort, Supervisor, memory_budget, say
from buildpy.configuring import freshness
from buildpy.graph.actions import Compile
from buildpy.graph.model import Graph
from buildpy.staleness import check
from buildpy.staleness.quick import Stamp


class Rounds:
    def __init__(self, folder: Folder, jobs: int | None, memory: int | None, args: Sequence[str]) -> None:
        self._folder, self._ninja = folder, Ninja(folder.layout)
        self._jobs, self._memory, self._args = jobs, memory, args
        self._graph: Graph
        self._graph_stamp: Stamp | None = None
        self._failed: list[str] = []  # the outputs that failed in the last round
        self._may_split_heavy, self._was_split = True, False
        self._checked: set[str] = set()  # the batches that were checked ahead, by output
        self._make = None if jobs else jobserver.parent()  # the user's -j outranks it, as it does for ninja
        self._effort = Effort()

    def run(self, goals: Sequence[str]) -> int:
        """Build; and again for as long as the check of a link takes sources out of their unity batches."""
        batches.forget_passed(self._folder.layout)  # a run that was killed may have left some
        try:
            while True:
                self._was_split = False
                if not (status := self._run(goals)) or not self._was_split:
                    return status
        finally:
            batches.forget_passed(self._folder.layout)

    def _run(self, goals: Sequence[str]) -> int:
        """Build. If a unity batch fails, split it, compile the suspected sources alone, and build again."""
        status = self._round(goals, self._args)
        if not any(each.members for each in self._failures()):
            return status
        paths, keeps_going = self._folder.paths, KEEP_GOING in self._args
        splitter, broken = BatchSplitter(paths), set[str]()
        while failed := [each for each in self._failures() if each.members and broken.isdisjoint(each.members)]:
            if len(failed) < len(self._failed) and not keeps_going:
                break
            suspects = set()
            for batch in failed:
                say("note", f"{short_names(batch.members)} cannot be compiled as one file; trying them apart")
                suspects |= {(source, *batch.flags.args) for source in splitter.split_failed(batch)}
            if status := self._ninja.regenerate():
                return status
            compiles = self._folder.graph().compiles
            alone = [path for path, each in compiles.items() if (each.source, *each.flags.args) in suspects]
            status = self._round(alone, [*self._args, KEEP_GOING]) if alone else 0
            if status and keeps_going:
                broken |= {each.source for each in self._failures()}
            if not status or (keeps_going and self._failed):
                status = self._round(goals, self._args)
            broken |= {each.source for each in self._failures() if not each.members}
        if broken:
            splitter.undo_for(broken)
        return status

    def _failures(self) -> list[Compile]:
        return [self._graph.jobs[output] for output in self._failed if output in self._graph.jobs]

    def _check(self) -> bool:
        """Run the staleness check. Returns False instead if the folder must be configured again."""
        disk, began = check.begin(self._folder.layout)
        if is_current := freshness.is_current(self._folder.layout, disk):
            if (stamp := disk.stamp(self._folder.layout.state(stored_graph.NAME))) != self._graph_stamp:
                self._graph, self._graph_stamp = self._folder.graph(), stamp
            check.check(self._folder.paths, self._graph, disk, began)
        return is_current

    def _round(self, goals: Sequence[str], args: Sequence[str]) -> int:
        folder, ninja, self._failed = self._folder, self._ninja, []
        while not self._check():
            if status := ninja.regenerate():
                return status
        graph, commands = self._graph, ninja.commands(goals)
        if commands == NOTHING:
            print(NOTHING.decode(), end="", flush=True)
            return 0
        due, budget = dry_run.due_among(graph.jobs, commands), memory_budget(self._memory)
        if self._may_split_heavy and any(each.members for each in graph.compiles.values()):
            self._may_split_heavy = False
            if heavy := BatchSplitter(folder.paths).split_heavy(graph, due, budget):
                for batch in heavy:
                    say("note", f"{short_names(batch.members)} took too much time or memory as one file; halving them")
                return self._round(goals, args)
        batched = signature(folder.layout.state(batches.NAME))
        self._check_ahead(due, commands, budget)
        if signature(folder.layout.state(batches.NAME)) != batched:
            return self._round(goals, args)
        supervisor = Supervisor(folder, graph, ninja.program, goals, due, budget, args, self._effort)
        try:
            status = supervisor.run(self._jobs, self._make)
            self._was_split |= signature(folder.layout.state(batches.NAME)) != batched
            self._failed = supervisor.failed
            return status
        finally:  # what was compiled before an interrupt counts too
            self._check()

    def _check_ahead(self, due: Sequence[str], commands: bytes, budget: int) -> None:
        """Check the batches that are due, but for those that wait for a step, such as a generator of headers."""
        graph = self._graph
        waiting = [graph.jobs[each] for each in due if graph.jobs[each].members and each not in self._checked]
        if waiting:
            steps = dry_run.due_among(graph.steps, commands)
            coming = {*due, *(path for each in steps for path in graph.steps[each].outputs)}
            if ready := [each for each in waiting if coming.isdisjoint(each.waits_for)]:
                self._checked.update(each.output.path for each in ready)
                with self._effort.counting():
                    check_ahead.check(ready, self._folder.paths, self._jobs, self._make, budget)
                self._effort.checking += (time.time_ns() - self._effort.began[-1]) / 1e9
