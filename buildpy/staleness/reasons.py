"""Predicts which steps a build would run, and puts the changed fact behind each into words."""

import os
from collections.abc import Iterable
from functools import partial
from graphlib import TopologicalSorter
from itertools import takewhile

from buildpy.builddir.layout import is_inside
from buildpy.errors import some
from buildpy.graph.actions import Compile
from buildpy.graph.goals import Alias, Task
from buildpy.staleness import facts
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import Fact, Facts
from buildpy.staleness.verdicts import NEVER_RAN, OTHER_COMMAND, OUTPUT, Verdicts


def forecast(verdicts: Verdicts, goals: Iterable[str]) -> dict[str, str]:
    """The reason for each step, by its output, in an order in which they can run."""
    steps, disk, root, due = verdicts.steps, verdicts.disk, verdicts.paths.root, {}
    needs, producer_of = verdicts.needs(), steps.producer_of
    for output in _in_order(verdicts, needs, goals):
        action, record = steps.all[output], verdicts.records.last.get(output)
        if fault := verdicts.stale.get(output):
            due[output] = why(fault, record.facts if record else ((), ()), disk, root)
        elif output not in steps.checked:
            due.update({} if os.path.exists(disk.absolute(output)) else {output: NEVER_RAN})
        elif output not in verdicts.to_restore or isinstance(action, Compile):
            ended = (verdicts.to_restore.get(output) or verdicts.records.last[output]).ended
            made = [
                path
                for path in dict.fromkeys([*action.inputs, *action.implicit, *needs[output]])
                if path in producer_of
            ]
            remade = [path for path in made if producer_of[path].output.path in due]
            if certain := [
                path for path in remade if not producer_of[path].KEEPS_OLD_TIME and "only if" not in due[path]
            ]:
                due[output] = f"it reads {some(certain, 2)}, made again before it"
            elif newer := [path for path in made if _time(verdicts, path) > ended]:
                due[output] = f"{some(newer, 2)} was made after it"
            elif read := [path for path in remade if not path.startswith(verdicts.paths.state(""))]:
                due[output] = f"only if {some(read, 2)} comes out different"
            elif remade:  # it waits for a command's mark
                due[output] = f"only if the command {producer_of[remade[0]].output.owner} writes files that it did not"
    return due


def _time(verdicts: Verdicts, path: str) -> float:
    """The time that an output will have after the check."""
    first = verdicts.steps.producer_of[path].output.path
    record, back = verdicts.records.last.get(first), verdicts.to_restore.get(first)
    if back and first in verdicts.steps.passed:
        record = back
    elif back and (not record or back.ended != record.ended):
        return float("inf")
    return next((time for name, _, time in record.outputs if name == path), 0) if record else 0


def _in_order(verdicts: Verdicts, needs: dict[str, list[str]], goals: Iterable[str]) -> list[str]:
    """The steps that some goals need."""
    named, producer_of = {goal.name: goal for goal in verdicts.steps.graph.goals}, verdicts.steps.producer_of
    before: dict[str, list[str]] = {}
    todo = list(goals)
    while todo:
        if (name := todo.pop()) not in before:
            goal, action = named.get(name), producer_of.get(name)
            before[name] = goal.members if isinstance(goal, Alias) else goal.needs if isinstance(goal, Task) else []
            if action and name != action.output.path:
                before[name] = [action.output.path]
            elif action:
                before[name] = [path for path in (*action.waits_for, *needs.get(name, ())) if path in producer_of]
            todo += before[name]
    return [name for name in TopologicalSorter(before).static_order() if name in verdicts.steps.all]


def why(fact: Fact, among: Facts, disk: Disk, root: str) -> str:
    """A fact that no longer holds, in words. `among` are the other facts of its step."""

    def shown(path: str) -> str:
        absolute = os.path.normpath(disk.absolute(path))
        return os.path.relpath(absolute, root) if is_inside(absolute, root) else absolute

    subject, then = fact
    name, kind = shown(subject), then[0]
    if then in (NEVER_RAN, OTHER_COMMAND):
        return then
    if kind == facts.VARIABLE:
        now = disk.value(subject, kind)
        return f"the variable {subject} " + (
            "is no longer set" if now == kind else "has changed" if then[1:] else "is set"
        )
    if kind in (facts.LOOKUP, facts.WHICH):
        variable, _, path = subject.partition(":") if kind == facts.LOOKUP else ("PATH", "", subject)
        found = disk.search(disk.variables.get(variable, ""), os.path.basename(path))
        return f"{variable} now leads to {shown(found) if found else 'no ' + os.path.basename(path)}"
    if not disk.stamp(subject) and kind != facts.LINK:
        return f"{name} is gone"
    if then == OUTPUT:
        return f"{name} is not as the step left it"
    if kind in (facts.MISSING, facts.FOLDER_OR_MISSING):
        end = "/" + os.path.basename(subject)
        hidden = [
            path for path, value in facts.each_fact(among) if value[0] == facts.CONTENTS and f"/{path}".endswith(end)
        ]
        best = max(hidden, key=partial(_shared_names, subject), default=None)
        return f"{name} has appeared" + (f", and hides {shown(best)}" if best else "")
    if kind == facts.NAMES:
        old, new = (set(each[1:].split("\0")) - {""} for each in (then, disk.value(subject, kind)))
        changes = (
            f"{verb} {some(sorted(names), 3)}" for verb, names in (("gained", new - old), ("lost", old - new)) if names
        )
        return f"the folder {name}, which it listed, has {' and '.join(changes)}"
    if kind in (facts.LINK, facts.REAL):
        return "the project has moved, and it used an absolute path" if subject == "." else f"{name} leads elsewhere"
    return f"{name} " + ("changed while it ran, or soon after" if then == facts.UNKNOWN else "has changed")


def _shared_names(first: str, second: str) -> int:
    """How many trailing components two paths share."""
    pairs = zip(reversed(first.split("/")), reversed(second.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
