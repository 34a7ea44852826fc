"""Writes the graph as a ninja manifest. Rules go through templates; edges are written here, as there are very many."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache

from buildpy.graph.actions import LONG_COMMAND, Archive, Compile, Flags, Link
from buildpy.graph.goals import Alias, AnyGoal, Task
from buildpy.graph.model import Graph
from buildpy.store.layout import CHECKED, Layout
from buildpy.store.paths import Paths
from buildpy.toolchains.machine import NATIVE
from buildpy.writers import order, quoting, templates
from buildpy.writers.pools import Pool


def manifest(graph: Graph, paths: Paths, pools: Mapping[str, Pool]) -> list[str]:
    """The lines of build.ninja, but for those of `ending`."""
    compiles = order.longest_first(graph, paths.layout)
    lines = actions(graph, paths, compiles, pools)
    if favoured := order.favoured_by_default(graph, compiles):
        edges, end = order.head_start(favoured, paths)
        lines.append(f"{edges}default {quoting.path(end)}\n")
    return lines


def ending(graph: Graph, paths: Paths, watched: Iterable[str]) -> str:
    """The edges that check the recipes when a `watched` path changes or goes."""
    goals = {goal.name for goal in graph.goals}
    made = {path for step in graph.steps.values() for path in step.outputs}
    spelled = {
        _file(path, goals) for path in map(_canonical, watched) if path not in made and path not in graph.compiles
    }
    inputs, checked = quoting.paths(sorted(spelled - {"build.ninja"})), quoting.path(paths.state(CHECKED))
    source = quoting.command([f"--source={paths(paths.root)}"])
    # An interrupt removes the outputs of the steps that are running, so build.ninja itself must not be one.
    return (
        f"build {checked}: configure {inputs}\n  args = {source}\nbuild build.ninja: phony {checked}\n"
        f"build {inputs}: phony\ndefault all\n"
    )


def actions(graph: Graph, paths: Paths, compiles: Sequence[Compile], pools: Mapping[str, Pool]) -> list[str]:
    """The rules, edges and goals. `compiles` are the graph's, in the order to start them; `pools` is by output."""
    texts = {flags: quoting.command(flags.args) for flags in {each.flags for each in compiles}}
    starts = _common_starts(texts)
    for flags, text in texts.items():
        texts[flags] = text[len(starts[flags.rule]) :]
    head = templates.render_kept(
        paths.layout.state("rules.json"),
        "build.ninja.j2",
        builddir=quoting.text(paths.out.rstrip("/")),
        variables=[(name, quoting.command(args)) for name, args in graph.variables.items()],
        rules=dict(graph.rules),
        starts=starts,
    )
    lines = [head, *(f"pool {pool.name}\n  depth = {pool.depth}\n" for pool in sorted(set(pools.values())))]
    lines += _compiles(compiles, texts, pools)
    lines += _steps(graph)
    folder = quoting.path(paths.state("goals"))
    lines += [_goal(goal, folder) for goal in graph.goals]
    return lines


def signpost(graph: Graph, folder: str, layout: Layout) -> bytes:
    """A manifest for a folder where a user might run ninja by mistake."""
    ninja_dir = layout.ninja_dir
    how = "`ninja`, with no -C," if os.path.dirname(folder) == ninja_dir else "`ninja`"
    names = sorted({*graph.nodes, *(goal.name for goal in graph.goals)})
    message = quoting.command([f"This build does not run from here. Run {how} in {ninja_dir}"])
    head = templates.render_kept(layout.state("signpost.json"), "elsewhere.ninja.j2", message=message)
    return os.fsencode(f"{head}build {quoting.paths(names)}: phony .buildpy-elsewhere\ndefault all\n")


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


def _compiles(compiles: Sequence[Compile], texts: dict[Flags, str], pools: Mapping[str, Pool]) -> list[str]:
    """It empties `texts`, so that their memory serves for the lines."""
    lines, spell, number = [], cache(quoting.paths), -1
    names: dict[Flags, str] = {}
    uses = Counter([each.flags for each in compiles])
    for each in compiles:
        flags, output, source = each.flags, each.output.path, each.source
        value, implicit = names.get(flags), spell(flags.implicit)
        if value is None:
            value, number = texts.pop(flags), number + 1
            if uses[flags] > 1:  # ninja reads a variable that has one user more slowly than its text in place
                lines.append(f"f{number} = {value}\n")
                value = names[flags] = f"$f{number}"
        after = f" {quoting.paths(each.after + each.members)}" if each.after or each.members else ""
        pool = pools[output].name
        if quoting.needs_escape(output + source):
            output, source = quoting.path(output), quoting.path(source)
        lines.append(f"build {output}: {flags.rule} {source} | {implicit}{after}\n  flags = {value}\n  pool = {pool}\n")
    return lines


def _steps(graph: Graph) -> list[str]:
    lines = []
    goals = {goal.name for goal in graph.goals}
    have_long_form = {Archive.RULE, Link.RULE, *(name for name, rule in graph.rules.items() if rule.long_args)}
    for step in graph.steps.values():
        named = step.inputs if goals.isdisjoint(step.inputs) else [_file(path, goals) for path in step.inputs]
        rule, inputs, args = step.rule, quoting.paths(named), quoting.command(step.args) if step.args else ""
        if rule in have_long_form and len(args or inputs) > LONG_COMMAND:
            rule += "_long"
        implicit = f" | {quoting.paths(step.implicit)}" if step.implicit else ""
        after = f" || {quoting.paths(step.after)}" if step.after else ""
        lines.append(f"build {quoting.paths(step.outputs)}: {rule} {inputs}{implicit}{after}\n")
        if args:
            lines.append(f"  args = {args}\n")
        if graph.nodes[step.output.owner].is_native:
            lines.append(f"  cxx = ${NATIVE}cxx\n  ar = ${NATIVE}ar\n")
        if step.title:
            lines.append(f"  title = {quoting.text(step.title)}\n")
    return lines


def _canonical(path: str) -> str:
    """To ninja a/../b and b are one file, for which it refuses a second edge."""
    return os.path.normpath(path) if "/." in path or "//" in path else path


def _file(path: str, goals: Container[str]) -> str:
    """To ninja a file that is named like a goal is that goal, so such a file is reached another way."""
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
