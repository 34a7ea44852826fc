"""`buildpy explain`: describes the decisions by which a target or a file is built or left out."""

import os
from collections.abc import Iterator, Sequence

from buildpy.builddir.plan import Drop, Plan, Source, Target
from buildpy.errors import UserError, some, suggest
from buildpy.explain.due import Due
from buildpy.kinds import KINDS
from buildpy.staleness.verdicts import NEVER_RAN
from buildpy.toolchains.file_kinds import is_header

MAX_DEPTH = 20
MAX_STEPS = 20


def explain(plan: Plan, root: str, name: str, due: Sequence[Due] = ()) -> list[str]:
    """The lines that explain a target, group or file. `due` are the steps that a build would run."""
    again = [each for each in due if each.reason != NEVER_RAN]
    if name in plan.targets:
        own = [f"  {each.subject} {each.verdict}" for each in again if name in each.targets]
        return [*_target(plan, name, set(), 0), *own, *_requested(plan)]
    if name in plan.groups:
        return list(_group(plan, name))
    known = {each.path for target in plan.targets.values() for each in _files(target)}
    known |= {path for target in plan.targets.values() for path in target.inputs} | {
        drop.path for drop in plan.excluded
    }
    exact = [
        os.path.relpath(os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name)), root),
        os.path.normpath(name),
    ]
    paths = [path for path in exact if path in known][:1] or sorted(path for path in known if path.endswith(f"/{name}"))
    if paths:
        verdicts = {
            path: dict.fromkeys(f"  {each.verdict}" for each in again if path in each.sources) for path in paths
        }
        return [*(line for path in paths for line in (*_file(plan, path), *verdicts[path])), *_requested(plan)]
    built = next(
        (
            each
            for each, target in plan.targets.items()
            if any(f"/{name}".endswith(f"/{path}") for path in target.outputs)
        ),
        "",
    )
    if built:
        return explain(plan, root, built, due)
    if found := next((path for path in exact if os.path.isfile(f"{root}/{path}")), None):
        lines = [f"  {each.subject} {each.verdict}" for each in again if each.cause == found]
        if is_header(found):
            message = "is a header. No target compiles it; the sources that include it are rebuilt when it changes."
        else:
            message = "is not built: no `sources`, `foreach` or `embed` of any target names it."
        return [
            f"{found} {message}",
            *lines[:MAX_STEPS],
            *([f"  and {len(lines) - MAX_STEPS} more"] if lines[MAX_STEPS:] else []),
        ]
    choices = [*plan.targets, *plan.groups, *known, *map(os.path.basename, known)]
    raise UserError(f"'{name}' is no target, group or file", hint=suggest(name, choices, "`buildpy plan` lists them"))


def _requested(plan: Plan) -> list[str]:
    return [f"Requested archs: {', '.join(plan.archs)}"] if plan.archs else []


def _files(target: Target) -> list[Source | Drop]:
    return [*target.sources, *target.embedded, *target.dropped, *target.excluded]


def _target(plan: Plan, name: str, explained: set[str], depth: int) -> Iterator[str]:
    target = plan.targets[name]
    explained.add(name)
    by_name = " when it is asked for by name" if target.status == "built" and not target.build_by_default else ""
    status = "found" if KINDS[target.kind].is_external and target.status == "built" else target.status
    yield f"{name} ({target.kind}, {target.where}) is {status}{by_name}" + (
        f": {target.reason}" if target.reason else ""
    )
    yield from (f"  {step}" for step in target.why)
    yield from _remedy(target.hint)
    if target.outputs:
        yield f"  makes {some(target.outputs)}"
    for each in _files(target):
        if not (isinstance(each, Drop) and each.reason == target.reason) or depth == 0:
            yield from (f"  {line}" for line in _decision(each, each.path, target))
    if target.inputs and not KINDS[target.kind].generates:
        yield f"  {'installs' if KINDS[target.kind].copies else 'reads'} {some(target.inputs, 20)}"
    if target.deps:
        yield f"  uses {some(target.deps, 20)}"
    for dep in target.skipped_deps:
        if dep not in explained and depth < MAX_DEPTH:
            first, *rest = _target(plan, dep, explained, depth + 1)
            yield f"  {'needs' if target.reason else 'goes without'} a dep: {first}"
            yield from (f"  {line}" for line in rest)


def _decision(each: Source | Drop, subject: str, target: Target) -> Iterator[str]:
    if isinstance(each, Drop):
        yield f"{subject} is dropped: {each.reason}"
        yield from _remedy(each.hint if each.hint != target.hint or subject != each.path else "")
    else:
        done = f"compiled as {each.language}" if each.language else "embedded"
        yield f"{subject} is {done}" + (f" for {', '.join(each.archs)}" if each.archs else "")
        yield from (f"  {step}" for step in each.why)


def _remedy(hint: str) -> list[str]:
    remedy = f"buildpy configure {hint}" if hint.startswith("-") else hint
    return [f"  to bring it back: {remedy}"] if hint else []


def _file(plan: Plan, path: str) -> Iterator[str]:
    yield path
    for name, target in plan.targets.items():
        for each in _files(target):
            if each.path == path:
                yield from (f"  {line}" for line in _decision(each, f"in {name} ({target.where}) it", target))
        if path in target.inputs:
            yield f"  in {name} ({target.where}) it is {_role(target)}"
    yield from (f"  it makes no target: it {drop.reason}" for drop in plan.excluded if drop.path == path)


def _role(target: Target) -> str:
    return "installed" if KINDS[target.kind].copies else f"an input of the {target.kind}"


def _group(plan: Plan, name: str) -> Iterator[str]:
    members = [(member, plan.targets[member]) for member in plan.groups[name]]
    built = sum(target.status == "built" for _, target in members)
    yield f"{name} is a group: {built} of {len(members)} members are built"
    for member, target in members:
        yield f"  {member} is {target.status}" + (f": {target.reason}" if target.reason else "")
