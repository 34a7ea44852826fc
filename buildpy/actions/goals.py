"""Makes the goals: a name for each target and group, `test-NAME`, `check`, `clean` and `install`."""

from collections.abc import Iterator, Mapping, Sequence

from buildpy.actions.builder import Builder
from buildpy.errors import UserError
from buildpy.graph.actions import Compile
from buildpy.graph.goals import Alias, AnyGoal, Refusal, Task
from buildpy.graph.model import Node
from buildpy.plan.model import Resolved, ResolvedProject, Skipped, Target


def goals_of(project: ResolvedProject, nodes: Mapping[str, Node], builder: Builder) -> list[AnyGoal]:
    goals = [*_of_targets(project, nodes, builder), *_of_groups(project)]
    failing = [target for target in project.targets.values() if target.kind.must_not_compile]
    goals.append(_test_run("check", [] if failing else ["tests"], [*project.groups["tests"], *failing]))
    goals.append(Task("clean", [], ["clean"]))
    goals.append(Task("install", [each.name for each in project.built if each.keys.install], ["install", "--no-build"]))
    names = {goal.name for goal in goals}
    for source in (each.source for each in builder.compiles.values() if each.source in names):
        owner = (project.groups.get(source) or [project.targets.get(source) or project.built[0]])[0]
        raise UserError(f"'{source}' names both a source and a target", owner.at, "rename the target")
    return goals


def _of_targets(project: ResolvedProject, nodes: Mapping[str, Node], builder: Builder) -> Iterator[AnyGoal]:
    has_work: set[str] = set()
    for name, node in nodes.items():
        if node.products or node.data or not has_work.isdisjoint(node.deps):
            has_work.add(name)
    for name, target in project.targets.items():
        if isinstance(target, Skipped):
            yield _refusal(name, f"{name} is skipped", [target])
        elif name not in builder.producer_of:
            node = nodes[name]
            # Building a target builds its deps, also those that its own actions do not wait for.
            members = node.products + [dep for dep in node.deps if dep in has_work]
            if node.data:
                members += node.data
            elif target.kind.only_compiles:
                members = node.products or _read_by(builder.compiles[node.compiles[0]], builder)
            yield Alias(name, [*members, node.installed] if node.installed else members)
        elif builder.producer_of[name] is not target or not target.job:  # a command may be named for its own output
            raise UserError(f"'{name}' names both an output file and a target", target.at, "rename the target")
        if target.kind.is_test:
            yield _test_run(f"test-{name}", [name], [target])


def _read_by(action: Compile, builder: Builder) -> list[str]:
    """The generated files that a compile needs."""
    return [*action.after, *([action.source] if action.source in builder.producer_of else ())]


def _of_groups(project: ResolvedProject) -> Iterator[AnyGoal]:
    for name, members in project.groups.items():
        if built := [member.name for member in members if isinstance(member, Target)]:
            yield Alias(name, built)
        else:
            hint = f"name a target, as in `ninja {project.built[-1].name}`" if name == "all" else ""
            yield _refusal(name, f"the group {name} has nothing to build", members, hint)
        if tests := [member for member in members if member.kind.is_test]:
            yield _test_run(f"test-{name}", [name], tests)


def _test_run(goal: str, names: list[str], tests: Sequence[Resolved]) -> AnyGoal:
    if built := [test.name for test in tests if isinstance(test, Target)]:
        return Task(goal, built, ["test", "--no-build", *names])
    return _refusal(goal, f"{goal} has no test to run", tests)


def _refusal(goal: str, title: str, members: Sequence[Resolved], hint: str = "") -> Refusal:
    message = [f"error: {title}" if members else f"error: {title}: the recipes put nothing in it"]
    for target in members[:10]:
        for reason in target.reasons if isinstance(target, Skipped) else ():
            message.append(f"  {target.name}: {reason.text}" + (f"; try {reason.hint}" if reason.hint else ""))
    if hint:
        message.append(f"  hint: {hint}")
    return Refusal(goal, title, [" ".join(line.splitlines())[:2000] for line in message[:25]])
