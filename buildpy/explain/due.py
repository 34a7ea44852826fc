"""Lists the steps that a build would run, each with its reason, for `build -n` and `explain`."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import relative
from buildpy.graph.actions import Command, Compile
from buildpy.graph.model import Graph
from buildpy.staleness.disk import Disk
from buildpy.staleness.reasons import forecast
from buildpy.staleness.verdicts import Verdicts


class Due(Struct, frozen=True):
    subject: str  # its sources, its command's name or its output
    verb: str
    reason: str
    sources: list[str]  # from the project's root
    targets: list[str]
    cause: str  # the path of the fact that has changed, from the project's root

    @property
    def verdict(self) -> str:
        if self.reason.startswith("only if "):
            return f"will be {self.verb} again {self.reason}"
        return f"will be {self.verb} again: {self.reason}"


def steps_due(folder: Folder, goals: Sequence[str] | None) -> list[Due]:
    """The steps for `goals`, or for every target if that is None. Changes nothing."""
    graph, paths, users, found = folder.graph(), folder.paths, defaultdict(list), []
    for name, node in graph.nodes.items():
        for output in graph.outputs_of(node):
            users[output].append(name)
    verdicts = Verdicts(paths, graph, Disk(folder.layout)).judge()
    due = forecast(verdicts, users if goals is None else goals)
    sides = _fold_parts(graph, due)
    for output, reason in due.items():
        action, sources = verdicts.steps.all[output], []
        if isinstance(action, Compile):
            sources = [relative(paths.absolute(each), folder.root) for each in action.members or action.inputs]
            subject, verb = " + ".join(sources) + sides.get(output, ""), "compiled"
        elif isinstance(action, Command):
            subject, verb = f"the command {action.title}", "run"
        else:
            subject, verb = output.removeprefix(paths.out), "made"
        cause = relative(paths.absolute(verdicts.stale[output][0]), folder.root) if output in verdicts.stale else ""
        found.append(Due(subject, verb, reason, sources, users[output], cause))
    return found


def _fold_parts(graph: Graph, due: dict[str, str]) -> dict[str, str]:
    """Keep only one part of each compile in `due`. Returns, by that part, the sides that run if some do not."""
    sides = {}
    for parts in graph.parts.values():
        if running := [each for each in parts if each.output.path in due]:
            first = min(running, key=lambda each: due[each.output.path].startswith("only if ")).output.path
            for each in running:
                if each.output.path != first:
                    del due[each.output.path]
            if len(running) < len(parts):
                sides[first] = f" ({', '.join(each.side for each in running if each.side) or 'its bundle'})"
    return sides
