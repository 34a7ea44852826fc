"""Writes the build graph as the text of build.ninja. Rules come from templates; edges are written here, for speed."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

from buildpy import own_templates
from buildpy.builddir.layout import CHECKED, Layout
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import LONG_COMMAND, NATIVE, Archive, Compile, Flags, Link, Part
from buildpy.graph.goals import Alias, AnyGoal, Task
from buildpy.graph.model import Graph
from buildpy.ninja import order, quoting
from buildpy.ninja.pools import Pool
from buildpy.staleness import watcher


def body(graph: Graph, paths: Paths, pools: Mapping[str, Pool]) -> list[str]:
    """The lines of build.ninja, except those of `ending`."""
    compiles, prioritized = order.for_plain_ninja(graph, paths)
    lines = actions(graph, paths, compiles, pools)
    if prioritized:
        edges, end = order.priority_chain(prioritized, paths)
        lines.append(f"{edges}default {quoting.path(end)}\n")
    return lines


def ending(paths: Paths) -> str:
    """The edge of the staleness check. ninja runs it first, as the manifest depends on it."""
    checked, always = (quoting.path(paths.state(name)) for name in (CHECKED, "always"))
    source = quoting.command([f"--source={paths(paths.root)}"])
    # An interrupt removes the outputs of the steps that are running, so build.ninja itself must not be one.
    return (
        f"build {always}: phony\nbuild {checked}: check {always}\n  args = {source}\n"
        f"build build.ninja: phony {checked}\ndefault all\n"
    )


def actions(graph: Graph, paths: Paths, compiles: Sequence[Compile], pools: Mapping[str, Pool]) -> list[str]:
    """The rules, edges and goals. `compiles` are the graph's jobs, in the order to start them; `pools` is by output."""
    texts = {flags: quoting.command(flags.args) for flags in {each.flags for each in compiles}}
    starts = _common_starts(texts)
    for flags, text in texts.items():
        texts[flags] = text[len(starts[flags.rule]) :]
    watch, log = watcher.in_rules(paths, is_built=graph.is_watched)
    head = own_templates.render_cached(
        paths.layout.state("rules.json"),
        "build.ninja.j2",
        builddir=quoting.text(paths.out.rstrip("/")),
        variables=[(name, quoting.command(args)) for name, args in graph.variables.items()],
        rules=dict(graph.rules),
        starts=starts,
        watch=watch,
        log=log,
        no_depfile=paths.state("none.d"),
    )
    lines = [head, *(f"pool {pool.name}\n  depth = {pool.depth}\n" for pool in sorted(set(pools.values())))]
    lines += _compiles(compiles, texts, pools)
    lines += _steps(graph, watch)
    folder = quoting.path(paths.state("goals"))
    lines += [_goal(goal, folder) for goal in graph.goals]
    return lines


def redirect(graph: Graph, folder: str, layout: Layout) -> bytes:
    """A manifest that only tells the user where to run ninja, for a folder where they might try by mistake."""
    ninja_dir = layout.ninja_dir
    how = "`ninja`, with no -C," if os.path.dirname(folder) == ninja_dir else "`ninja`"
    names = sorted({*graph.nodes, *(goal.name for goal in graph.goals)})
    message = quoting.command([f"This build does not run from here. Run {how} in {ninja_dir}"])
    head = own_templates.render_cached(layout.state("signpost.json"), "elsewhere.ninja.j2", message=message)
    return os.fsencode(f"{head}build {quoting.paths(names)}: phony .buildpy-elsewhere\ndefault all\n")


def _common_starts(texts: dict[Flags, str]) -> dict[str, str]:
    """For each rule, the flags that all its compiles start with. ninja reads them faster there than on every edge."""
    by_rule = defaultdict(list)
    for flags, text in texts.items():
        by_rule[flags.rule].append(text)
    starts = {}
    for rule, each in sorted(by_rule.items()):
        first, last = min(each), max(each)  # a prefix of the least and the greatest is a prefix of all
        shared = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
        # Cut before a flag, as ninja would drop a space at the start of the rest.
        starts[rule] = first[: first.rfind(" -", 0, shared) + 1]
    return starts


def _compiles(compiles: Sequence[Compile], texts: dict[Flags, str], pools: Mapping[str, Pool]) -> list[str]:
    """The edges of the compiles. `texts` is emptied along the way, to save memory.

    Every input is order-only, so ninja ignores its time. The check tells ninja of the inputs that other steps make.
    """
    lines, number = [], -1
    names: dict[Flags, str] = {}
    uses = Counter([each.flags for each in compiles])
    for each in compiles:
        flags, output, source = each.flags, each.output.path, each.source
        value = names.get(flags)
        if value is None:
            value, number = texts.pop(flags), number + 1
            if uses[flags] > 1:  # ninja reads a variable that has one user more slowly than its text in place
                lines.append(f"f{number} = {value}\n")
                value = names[flags] = f"$f{number}"
        others = f" {quoting.paths(each.implicit)}" if flags.implicit or each.after or each.members else ""
        own = ""
        if isinstance(each, Part):
            others = f" {quoting.paths(each.implicit)}".rstrip()
            own = f"  args = {quoting.command(each.args)}\n" + f"  side = {each.side}\n" * bool(flags.archs)
        pool, step, argument = pools[output].name, watcher.step_name(output), source
        if not quoting.is_plain(output + source):
            output, source, argument = quoting.path(output), quoting.path(source), quoting.command([source])
        lines.append(
            f"build {output}: {flags.rule} || {source}{others}\n"
            f"  source = {argument}\n  flags = {value}\n  pool = {pool}\n  step = {step}\n{own}"
        )
    return lines


def _steps(graph: Graph, watch: str) -> list[str]:
    lines = []
    goals = {goal.name for goal in graph.goals}
    have_long_form = {
        Archive.RULE,
        Link.RULE,
        Link.OF_MODULE,
        *(name for name, rule in graph.rules.items() if rule.long_args),
    }
    made = {path for step in graph.steps.values() for path in step.outputs}.union(graph.compiles)
    for step in graph.steps.values():
        # The check goes by the contents of the files that no step makes.
        timed, others = step.inputs, [*step.implicit, *step.after]
        if not made.issuperset(timed):
            others += [_file(path, goals) for path in timed if path not in made]
            timed = [path for path in timed if path in made]
        rule, inputs, args = step.rule, quoting.paths(timed), quoting.command(step.args) if step.args else ""
        if rule in have_long_form and len(args or inputs) > LONG_COMMAND:
            rule += "_long"
        after = f" || {quoting.paths(others)}" if others else ""
        name = watcher.step_name(step.output.path)
        lines.append(f"build {quoting.paths(step.outputs)}: {rule} {inputs}{after}\n  step = {name}\n")
        if args:
            lines.append(f"  args = {args}\n")
        if isinstance(step, Archive | Link) and step.then:
            # An edge's variables cannot see one another, so the step's name is filled in here.
            lines.append(f"  then = $ && {watch.replace('$step', name)}{quoting.command(step.then)}\n")
        if graph.nodes[step.output.owner].is_native:
            lines.append(f"  cxx = ${NATIVE}cxx\n  ar = ${NATIVE}ar\n")
        if step.title:
            lines.append(f"  title = {quoting.text(step.title)}\n")
    return lines


def _file(path: str, goals: Container[str]) -> str:
    """Spell a file that has a goal's name by another path, or ninja would take it for the goal."""
    return f"/proc/self/cwd/{path}" if path in goals else path


def _goal(goal: AnyGoal, folder: str) -> str:
    name = quoting.path(goal.name)
    if isinstance(goal, Alias):
        return f"build {name}: phony {quoting.paths(goal.members)}\n"
    if isinstance(goal, Task):
        edge = f"buildpy {quoting.paths(goal.needs)}\n  args = {quoting.command(goal.args)}\n"
    else:
        edge = f"refuse\n  title = {quoting.text(goal.title)}\n  args = {quoting.command(goal.lines)}\n"
    # The edge must always run, so its output is a file that never exists. One of the goal's own name might.
    return f"build {folder}/{name}: {edge}build {name}: phony {folder}/{name}\n"
