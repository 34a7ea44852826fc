"""Turns the names, groups and globs on a command line into targets, sources and runs."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from graphlib import TopologicalSorter

from buildpy.builddir.layout import HIPIFIED, relative
from buildpy.builddir.plan import Plan
from buildpy.builddir.runs import Run
from buildpy.errors import UserError, some, suggest


def targets(plan: Plan, names: Sequence[str]) -> list[str]:
    """The built targets that the names mean. A name that means none is an error."""
    chosen: dict[str, None] = {}
    for name in names:
        meant = [name] if name in plan.targets else plan.groups.get(name)
        if meant is None:
            meant = [each for each in plan.targets if fnmatchcase(each, name)]
            if not meant:
                hint = suggest(name, [*plan.targets, *plan.groups], "`buildpy plan` lists them")
                raise UserError(f"'{name}' matches no target or group", hint=hint)
        built = [each for each in meant if plan.targets[each].status == "built"]
        if meant and not built:
            reasons = "".join(f"\n  {each}: {plan.targets[each].reason}" for each in meant[:10])
            raise UserError(f"'{name}' is skipped{reasons}", hint=f"see `buildpy explain {meant[0]}`")
        chosen.update(dict.fromkeys(built))
    return list(chosen)


def source(plan: Plan, root: str, name: str) -> str:
    """The source that a name means, from the root; or nothing, if it is no file's name.

    The name is a path from here or from the root, or the end of one source's path.
    """
    if name in plan.targets or name in plan.groups:
        return ""
    compiled = {each.path for target in plan.targets.values() if target.status == "built" for each in target.sources}
    folder, last = os.path.split(name)
    here = [relative(each, root) for each in (os.path.abspath(name), os.path.join(os.path.realpath(folder), last))]
    paths = here if os.path.isfile(name) else [*here, os.path.normpath(name)]
    if found := next((each for each in paths if each in compiled), None):
        return found
    if found := next((each for each in compiled if each.partition(f"gen/{HIPIFIED}/")[2] in paths), None):
        return found
    if existing := next((each for each in paths if os.path.isfile(os.path.join(root, each))), None):
        hint = f"name a source that includes it, or see `buildpy explain {existing}`"
        raise UserError(f"no target that is built compiles {existing}", hint=hint)
    ending = sorted(each for each in compiled if each.endswith(f"/{name}"))
    if ending[1:]:
        raise UserError(f"'{name}' may mean {some(ending)}", hint="give more of its path")
    if not ending and os.path.splitext(name)[1] in {os.path.splitext(each)[1] for each in compiled} and "*" not in name:
        raise UserError(f"there is no source {name}", hint=suggest(name, compiled, "`buildpy plan -v` lists them"))
    return "".join(ending)


def runs(plan: Plan, every: Sequence[Run], kind: str, names: Sequence[str], labels: Sequence[str]) -> list[Run]:
    chosen = of_kind = [run for run in every if run.kind == kind]
    if names:
        wanted: set[str] = set()
        for name in names:
            found = {run.name for run in of_kind if run.name == name}
            found = found or {run.name for run in of_kind if fnmatchcase(run.name, name)}
            if not found or (":" not in name and any(fnmatchcase(target, name) for target in plan.targets)):
                meant = set(targets(plan, [name]))
                found |= {run.name for run in of_kind if run.target in meant}
            if not found:
                raise UserError(f"'{name}' has no {kind}", hint="--list prints their names")
            wanted |= found
        chosen = [run for run in of_kind if run.name in wanted]
    known = {label for run in of_kind for label in run.labels}
    for label in labels:
        if label not in known:
            raise UserError(f"no {kind} has the label '{label}'", hint=suggest(label, known))
    return [run for run in chosen if not labels or set(labels) & set(run.labels)]


def with_earlier(chosen: Sequence[Run], every: Sequence[Run]) -> list[Run]:
    """The chosen runs and those that they must come `after`, in an order in which they can run."""
    if not any(run.after for run in chosen):
        return list(chosen)
    by_name, before, todo = {run.name: run for run in every}, {}, list(chosen)
    for run in todo:  # the loop appends to this list
        if run.name not in before:
            before[run.name] = run.after
            todo += map(by_name.__getitem__, run.after)
    return [by_name[name] for name in TopologicalSorter(before).static_order()]
