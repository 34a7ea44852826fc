"""Writes build.ninja. The rules come from templates; the edges are written here, as there are very many."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from buildpy.actions.model import LONG_COMMAND, Actions, Compile, Flags, Paths
from buildpy.errors import Place, UserError
from buildpy.plan.model import Graph, Target
from buildpy.prepare import listing
from buildpy.store.layout import Layout
from buildpy.toolchains import hip
from buildpy.writers import pools, quoting, schedule, templates

HEADER = b"# Written by buildpy."
_HAS_LONG_FORM = ("archive", "link", "cuda_link", "hip_link")


def manifest(
    graph: Graph, actions: Actions, compiles: Sequence[Compile], paths: Paths, watched: Iterable[str], memory: int
) -> bytes:
    jobs = len(os.sched_getaffinity(0)) + 2
    pool_of = pools.share((step.flags.memory for step in compiles), memory, jobs)
    texts = {flags: quoting.command(flags.args) for flags in {step.flags for step in compiles}}
    starts = _common_starts(texts)
    texts = {flags: text[len(starts[flags.rule]) :] for flags, text in texts.items()}
    head = templates.render_kept(
        paths.absolute(paths.state("rules.json")),
        "build.ninja.j2",
        builddir=quoting.text(paths.out.rstrip("/")),
        tools=[(name, quoting.command(command)) for name, command in actions.tools.items()],
        pools=sorted(set(pool_of.values())),
        rules=starts,
        list_hip_headers=quoting.command(hip.LIST_HEADERS),
    )
    goals = _Goals(graph, actions, paths)
    lines = [head, *_compiles(compiles, texts, paths, pool_of, goals), *_steps(actions, paths, goals), *goals.lines]
    lines.append(schedule.head_start(graph, actions, compiles, paths))
    lines += _regeneration(watched, actions, paths, goals)
    return os.fsencode("".join(lines))


def signpost(graph: Graph, folder: str, layout: Layout) -> bytes:
    """A manifest for a folder where a user might run ninja by mistake."""
    ninja_dir = layout.ninja_dir
    how = "`ninja`, with no -C," if os.path.dirname(folder) == ninja_dir else "`ninja`"
    names = {"check", "install", "clean", *graph.targets, *graph.groups}
    names |= {f"test-{name}" for name in (*graph.groups, *(test.name for test in graph.groups["tests"]))}
    message = quoting.command([f"This build does not run from here. Run {how} in {ninja_dir}"])
    head = templates.render_kept(layout.state("signpost.json"), "elsewhere.ninja.j2", message=message)
    return os.fsencode(f"{head}build {quoting.paths(sorted(names))}: phony .buildpy-elsewhere\ndefault all\n")


def _common_starts(texts: dict[Flags, str]) -> dict[str, str]:
    """For each rule, the flags that all its compiles start with. ninja reads them faster there than on every edge."""
    by_rule = defaultdict(list)
    for flags, text in texts.items():
        by_rule[flags.rule].append(text)
    starts = {}
    for rule, each in sorted(by_rule.items()):
        first, last = min(each), max(each)  # what these two share, all between them do
        shared = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
        # Cut before a flag, as ninja would drop a space at the start of the rest.
        starts[rule] = first[: first.rfind(" -", 0, shared) + 1]
    return starts


def _compiles(
    compiles: Sequence[Compile],
    texts: dict[Flags, str],
    paths: Paths,
    pool_of: dict[int, tuple[str, int]],
    goals: "_Goals",
) -> list[str]:
    lines = []
    endings: dict[Flags, tuple[str, str]] = {}
    uses = Counter([step.flags for step in compiles])
    path = quoting.path
    stamps = {language: path(paths.state(f"tools/{language}")) for language in ("c", "cxx", "cuda", "hip")}
    for step in compiles:
        flags = step.flags
        if flags not in endings:
            value, implicit = texts[flags], stamps[flags.language]
            if uses[flags] > 1:  # ninja reads a variable that has one user more slowly than its text in place
                lines.append(f"f{len(endings)} = {value}\n")
                value = f"$f{len(endings)}"
            if flags.implicit:
                implicit += f" {quoting.paths(flags.implicit)}"
            endings[flags] = implicit, f"\n  flags = {value}\n  pool = {pool_of[flags.memory][0]}\n"
        if step.source in goals.names:
            raise UserError(
                f"'{step.source}' names both a source and a target", goals.place(step.source), "rename the target"
            )
        implicit, ending = endings[flags]
        after = f" || {quoting.paths(step.after)}" if step.after else ""
        lines.append(f"build {path(step.output)}: {flags.rule} {path(step.source)} | {implicit}{after}{ending}")
    return lines


def _steps(actions: Actions, paths: Paths, goals: "_Goals") -> list[str]:
    lines = []
    stamp = f" | {quoting.path(paths.state('tools/cxx'))}"
    for step in actions.steps:
        rule = step.rule
        inputs = quoting.paths(
            [goals.file(path) for path in step.inputs] if rule in ("command", "embed") else step.inputs
        )
        args = quoting.command(step.args) if step.args else ""
        if rule in _HAS_LONG_FORM and len(args or inputs) > LONG_COMMAND:
            rule += "_long"
        after = f" || {quoting.paths(step.after)}" if step.after else ""
        lines.append(f"build {quoting.paths(step.outputs)}: {rule} {inputs}{stamp * (step.rule == 'link')}{after}\n")
        if args:
            lines.append(f"  args = {args}\n")
        if step.title:
            lines.append(f"  title = {quoting.text(step.title)}\n")
    return lines


def _regeneration(watched: Iterable[str], actions: Actions, paths: Paths, goals: "_Goals") -> list[str]:
    made = {*actions.compiles, *(output for step in actions.steps for output in step.outputs), "build.ninja"}
    spelled = {goals.file(paths(path)) for path in watched if "\n" not in path and "\r" not in path}
    # The record of inputs is written last, so it is missing after a configure that was cut short.
    inputs = quoting.paths([*sorted(spelled - made), paths.state(listing.NAME)])
    return [f"build build.ninja: configure {inputs}\n", f"build {inputs}: phony\n", "default all\n"]


class _Goals:
    """The names that a user gives to ninja."""

    def __init__(self, graph: Graph, actions: Actions, paths: Paths) -> None:
        self._graph, self._folder = graph, quoting.path(paths.state("goals"))
        self.lines: list[str] = []
        self.names = {*graph.targets, *graph.groups, "check", "clean", "install"}
        for name, target in graph.targets.items():
            if target.reasons:
                self._refuse(name, f"{name} is skipped", [target])
            elif name in actions.owners:
                if actions.owners[name][0] != name or not target.job:
                    raise UserError(f"'{name}' names both an output file and a target", target.at, "rename the target")
            else:
                self.lines.append(f"build {quoting.path(name)}: phony {quoting.paths(actions.goals[name])}\n")
            if target.keys.kind == "test":
                self._tests(f"test-{name}", name, [target])
        for name, members in graph.groups.items():
            if built := [member.name for member in members if not member.reasons]:
                self.lines.append(f"build {quoting.path(name)}: phony {quoting.paths(built)}\n")
            else:
                self._refuse(name, f"the group {name} has nothing to build", members, name == "all")
            if tests := [member for member in members if member.keys.kind == "test"]:
                self._tests(f"test-{name}", name, tests)
        self._tests("check", "tests", graph.groups["tests"])
        self._run("clean", ["clean"], [])
        installed = [target.name for target in graph.built if target.keys.install]
        self._run("install", ["install", "--no-build"], installed)

    def file(self, path: str) -> str:
        """A file named like a goal would be the same node, so it is reached another way."""
        return f"/proc/self/cwd/{path}" if path in self.names else path

    def place(self, name: str) -> Place:
        return (self._graph.groups.get(name) or [self._graph.targets[name]])[0].at

    def _tests(self, goal: str, name: str, tests: Sequence[Target]) -> None:
        self.names.add(goal)
        if built := [test.name for test in tests if not test.reasons]:
            self._run(goal, ["test", "--no-build", name], built)
        else:
            self._refuse(goal, f"{goal} has no test to run", tests)

    def _run(self, goal: str, args: list[str], inputs: list[str]) -> None:
        self._always(goal, f"buildpy {quoting.paths(inputs)}\n  args = {quoting.command(args)}\n")

    def _refuse(self, goal: str, title: str, skipped: Sequence[Target], is_default: bool = False) -> None:
        message = [f"error: {title}" + ("" if skipped else ": the recipes put nothing in it")]
        for target in skipped[:10]:
            for reason in target.reasons:
                message.append(f"  {target.name}: {reason.text}" + (f"; try {reason.hint}" if reason.hint else ""))
        if is_default:
            message.append(f"  hint: name a target, as in `ninja {self._graph.built[-1].name}`")
        lines = [" ".join(line.splitlines())[:2000] for line in message[:25]]
        self._always(goal, f"refuse\n  title = {quoting.text(title)}\n  args = {quoting.command(lines)}\n")

    def _always(self, goal: str, edge: str) -> None:
        """The edge's output is a file that never exists, which a file or folder of the goal's own name might."""
        name = quoting.path(goal)
        self.lines.append(f"build {self._folder}/{name}: {edge}build {name}: phony {self._folder}/{name}\n")
