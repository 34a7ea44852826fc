"""The main loop of `buildpy build`: checks, runs ninja, and builds again after it splits a unity batch that failed."""

from collections.abc import Sequence

from buildpy.builddir import graph as stored_graph
from buildpy.builddir import history
from buildpy.builddir.batches import NAME as BATCHES
from buildpy.builddir.files import signature
from buildpy.builddir.folder import Folder
from buildpy.building import dry_run
from buildpy.building.dry_run import NOTHING, Ninja
from buildpy.building.split_batches import BatchSplitter, short_names
from buildpy.building.supervisor import KEEP_GOING, Supervisor, memory_budget, say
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

    def run(self, goals: Sequence[str]) -> int:
        """Build; and again for as long as the check of a link takes sources out of their unity batches."""
        while True:
            self._was_split = False
            if not (status := self._run(goals)) or not self._was_split:
                return status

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
        # A new batch may well fail, so let ninja go on past that many failures.
        batches = [each for each in due if graph.jobs[each].members]
        untried = len(set(batches).difference(history.read_log(folder.layout).steps)) if batches else 0
        args = [f"-k{untried + 1}", *args] if untried else args
        supervisor = Supervisor(folder, graph, ninja.program, goals, due, budget, args)
        batched = signature(folder.layout.state(BATCHES))
        try:
            status = supervisor.run(self._jobs)
            self._was_split |= signature(folder.layout.state(BATCHES)) != batched
            self._failed = supervisor.failed
            return status
        finally:  # what was compiled before an interrupt counts too
            self._check()
