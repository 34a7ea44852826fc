"""Makes the action of a `command` target that runs at build time."""

import os
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec.structs import replace

from buildpy.actions.builder import Builder
from buildpy.builddir.layout import relative
from buildpy.builddir.paths import Paths
from buildpy.errors import Problems, UserError
from buildpy.generators.job import Job, finished_path, job_path
from buildpy.graph.actions import Artifact, Command
from buildpy.plan.model import Target, reach
from buildpy.settings.compilers import Compilers


def add(
    target: Target, job: Job, products: Mapping[Target, list[str]], builder: Builder, paths: Paths, compilers: Compilers
) -> None:
    """Add a command's action. This comes after all other targets, as a command may read any of their files."""
    programs = {dep.local_name: dep for dep in target.deps if dep.kind.is_program}
    if program := programs.get(job.argv[0]):
        job = replace(job, argv=[paths.absolute(products[program][0]), *job.argv[1:]])
    elif (
        (maker := builder.producer_of.get(paths(job.argv[0])))
        and maker.kind.is_program
        and compilers.machine().is_cross
    ):
        cause = f"'{target.name}' runs '{maker.name}' by its path, where the program for the other CPU lies"
        raise UserError(cause, target.at, f"write `run: [{maker.name}, …]`, and list it in `deps`")
    # The arguments go through a file, so that no shell sees them and they may span lines.
    job_file = job_path(paths.layout, target.name)
    builder.files[job_file] = msgspec.json.encode(job)
    for path in target.inputs:
        if paths(path) not in builder.producer_of and not os.path.exists(path):
            cause = f"no target makes '{relative(path, paths.root)}', an input of '{target.name}'"
            raise UserError(cause, target.at, "check its path")
    inputs = [paths(job_file), *map(paths, target.inputs)]
    # Another command has waited for its own deps. If this one reads their files, the watcher sees that.
    deps = reach(target.deps, lambda each: () if each.job else each.deps)
    inputs += [path for dep in deps for path in _made_by(dep, products, paths)]
    inputs += [path for path in map(paths, target.mentions) if path in builder.producer_of]
    # A program that it runs by its path loads shared libraries, whose edits do not relink that program.
    producer_of = [builder.producer_of[path] for path in inputs if path in builder.producer_of]
    loaded = reach([each for each in producer_of if each.kind.is_binary], lambda each: each.deps)
    inputs += [path for each in loaded if each.kind.is_shared_library for path in products[each]]
    first, *more = products[target]
    more.append(paths(finished_path(paths.layout, target.name)))
    builder.add(Command(Artifact(first, target.name), list(dict.fromkeys(inputs)), [paths(job_file)], more))


def refuse_cycles_and_clashes(built: Sequence[Target], builder: Builder, problems: Problems) -> None:
    """Refuse a cycle, or a file where a folder must be. Only commands can cause these, as they name their own files."""
    if not any(target.outputs for target in built):
        return
    folders = {os.path.dirname(path): path for path in builder.producer_of}
    for folder, path in folders.items():
        while folder.strip("./"):
            if owner := builder.producer_of.get(folder):
                cause = f"{folder} is a file of '{owner.name}', and would also be the folder of {path}"
                problems.add(UserError(cause, (owner if owner.outputs else builder.producer_of[path]).at, "rename one"))
            folder = os.path.dirname(folder)
    needs = {path: each.waits_for for path, each in (*builder.compiles.items(), *builder.steps.items())}
    # a step is known by its first output
    firsts = {path: first for first, step in builder.steps.items() for path in step.outputs}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    todo, seen = [], set[str]()
    todo += [path for path, step in builder.steps.items() if isinstance(step, Command)]
    while todo:
        if (path := todo.pop()) not in seen:
            seen.add(path)
            sorter.add(
                path, *(made := [firsts.get(each, each) for each in needs[path] if each in needs or each in firsts])
            )
            todo += made
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        owners = [builder.producer_of[path] for path in cycle if path in firsts and path in builder.producer_of]
        first = next((each for each in owners if each.job), owners[0])
        cause = f"'{first.name}' needs its own output: {' -> '.join(cycle)}"
        problems.add(UserError(cause, first.at, "take that file out of its inputs and its arguments"))


def _made_by(dep: Target, products: Mapping[Target, list[str]], paths: Paths) -> list[str]:
    """The files of a dep that a command may read. Those that configure writes are no product of a step."""
    if dep.job:
        return [*products[dep], paths(finished_path(paths.layout, dep.name))]
    return [*products[dep], *map(paths, dep.outputs)]
